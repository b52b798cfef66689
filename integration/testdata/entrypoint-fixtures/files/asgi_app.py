import asyncio, work
work.log_event('started')

async def app(scope, receive, send):
    if scope['type'] == 'http':
        body = await asyncio.to_thread(work.run_work) if scope['path'] == '/slow' else 'done'
        await send({'type': 'http.response.start', 'status': 200})
        await send({'type': 'http.response.body', 'body': body.encode()})
