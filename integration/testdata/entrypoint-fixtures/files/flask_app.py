import flask, work
app = flask.Flask('demo')
app.add_url_rule('/<path>', 'index', lambda path: work.run_work() if path == 'slow' else 'done')
