import work
work.log_event('started')

def app(environ, start_response):
    body = (work.run_work(environ['QUERY_STRING']) if environ['PATH_INFO'] == '/slow' else 'done').encode()
    start_response('200 OK', [('Content-Length', str(len(body)))])
    return [body]
