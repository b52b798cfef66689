log_event = ->(event) { File.write('/mnt/events', event + "\n", mode: 'a') }
log_event['started']
run ->(env) {
  (log_event['work started']; sleep 2) if env['PATH_INFO'] == '/slow'
  [200, {'content-length' => '4'}, ['done']]
}
