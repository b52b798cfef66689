import os, socket, time

def log_event(event):
    with open('/mnt/events', 'a') as events:
        events.write(event + '\n')

def connect_postgres():
    import psycopg2
    connection = psycopg2.connect(host='127.0.0.1', user='postgres')
    connection.autocommit = True
    return lambda: connection.cursor().execute('create table saved (n int)')

def connect_mysql():
    import pymysql
    connection = pymysql.connect(unix_socket='/run/mysqld/mysqld.sock', user='root')
    return lambda: connection.cursor().execute('create database saved')

def connect_tcp(port, request, expected_reply):
    connection = socket.create_connection(('127.0.0.1', port))
    def send_request():
        connection.sendall(request)
        if not connection.recv(256).startswith(expected_reply):
            raise ConnectionError(f'port {port} did not reply {expected_reply!r}')
    return send_request

# Each connector opens a connection and returns a function that writes through it.
CONNECTORS = {
    '': lambda: lambda: None,
    'pg': connect_postgres,
    'mysql': connect_mysql,
    'redis': lambda: connect_tcp(6379, b'SET result saved\r\n', b'+OK'),
}

def run_work(dependency=''):
    write_result = CONNECTORS[dependency]()
    log_event('work started')
    time.sleep(float(os.environ.get('WORK_SECONDS', 2)))
    try:
        write_result()
    except Exception as error:
        return 'dependency failed: ' + type(error).__name__
    print('served', flush=True)
    return 'done'
