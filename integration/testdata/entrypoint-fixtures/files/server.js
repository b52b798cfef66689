// Usage: node server.js [PORT] [on|once|none]. With "once", a second TERM is fatal; "none" has no handler.
const fs = require('fs'), http = require('http'), net = require('net');
const [port = 8000, handlerMode = 'on'] = process.argv.slice(2);
const {WORK_SECONDS = 2, CLEANUP_SECONDS = 0} = process.env;
const logEvent = event => fs.appendFileSync('/mnt/events', event + '\n');
const longPolls = [];

function finishRequest(request, response) {
  const reportError = error => { response.statusCode = 500; response.end('dependency failed: ' + error.code) };
  console.log('served', request.url);
  if (request.url.endsWith('?api'))
    http.get('http://127.0.0.1:8001/ready', {headers: {connection: 'close'}}, reply => reply.pipe(response)).on('error', reportError);
  else if (request.url.endsWith('?x11'))
    net.connect(6099, '127.0.0.1', function () { this.destroy(); response.end('done') }).on('error', reportError);
  else
    setTimeout(() => response.end('done'), 50);
}

const server = http.createServer((request, response) => {
  if (request.url == '/ready') return response.end('done');
  logEvent('work started');
  if (request.url == '/poll') longPolls.push(response);
  else setTimeout(finishRequest, WORK_SECONDS * 1000, request, response);
}).listen(port, '127.0.0.1', () => logEvent('started'));

if (handlerMode != 'none') process[handlerMode]('SIGTERM', () => {
  longPolls.forEach(response => response.end('done'));
  server.close(() => setTimeout(() => { logEvent('drained'); process.exit(0) }, CLEANUP_SECONDS * 1000));
});
