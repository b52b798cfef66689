package routing

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"curfew/internal/shell"
	"curfew/signals"
)

// TestClassify expects LABEL=ROLE, with the stage and the signal where there is one, for each
// process that is not a subprocess.
func TestClassify(t *testing.T) {
	loadScript := func(text string) func() *shell.Script {
		return func() *shell.Script { return shell.Parse(text, &shell.Invocation{}) }
	}
	for name, test := range map[string]struct {
		options        Options
		tree, expected string
	}{
		"proxy, app and store": {tree: `
			sh: sh s | | redis-server & php-fpm & nginx & tail -f log
			 redis: redis-server | & +TERM :6379
			 fpm: php-fpm8.2 | & +QUIT :9000
			  worker: php-fpm8.2 | hidden
			 nginx: nginx | & +QUIT *80
			 tail: tail -f log`,
			expected: "nginx=proxy/1/QUIT fpm=app/2/QUIT redis=store/3/TERM sh=wrapper tail=keep-alive"},
		"a proxy on loopback is an app": {tree: `
			sh: sh s | | nginx & worker
			 nginx: nginx | & +QUIT :80
			 worker: worker | +TERM`,
			expected: "worker=app/1/TERM nginx=proxy/2/QUIT sh=wrapper"},
		"a client precedes its server, even from the background": {tree: `
			sh: sh s | | worker & server
			 worker: worker | & +TERM =7233
			 server: server | +TERM *7233`,
			expected: "worker=app/1/TERM server=app/2/TERM sh=wrapper"},
		"outward precedes loopback, and a worker is concurrent": {tree: `
			sh: sh s | | api & web & worker & wait
			 api: api | & +TERM :8001
			 web: web | & +TERM *8000
			 worker: worker | & +TERM`,
			expected: "web=app/1/TERM worker=app/1/TERM api=app/2/TERM sh=wrapper"},
		"a cycle is concurrent": {tree: `
			sh: sh s | | a & b
			 a: a | & +TERM :1 =2
			 b: b | +TERM :2 =1`,
			expected: "a=app/1/TERM b=app/1/TERM sh=wrapper"},
		"a store's inherited job": {tree: `
			redis: redis-server | +TERM :6379
			 app: app | & +TERM`,
			expected: "app=app/1/TERM redis=store/2/TERM"},
		"a job that the main script names": {options: Options{LoadMainScript: loadScript("web & exec api")}, tree: `
			api: api | +TERM :8001
			 web: web | & +TERM *8000
			 worker: converter | &`,
			expected: "web=app/1/TERM api=app/2/TERM"},
		"a step with no handler": {tree: `
			sh: sh s | | python3 migrate.py; exec app
			 migrate: python3 migrate.py`,
			expected: "migrate=task/1 sh=wrapper"},
		"a step that is old": {tree: `
			sh: sh s | | python3 worker.py; cleanup
			 worker: python3 worker.py | old`,
			expected: "worker=app/1/TERM sh=wrapper"},
		"a step that listens": {tree: `
			sh: sh s | | flask run; cleanup
			 flask: flask run | :80`,
			expected: "flask=app/1/TERM sh=wrapper"},
		"the last command": {tree: `
			sh: sh s | | if a; then job; else other; fi; echo done
			 job: job`,
			expected: "job=app/1/TERM sh=wrapper"},
		"a step in a runtime that always catches": {tree: `
			sh: sh s | | node migrate.js && node server.js
			 migrate: node migrate.js | +TERM`,
			expected: "migrate=task/1 sh=wrapper"},
		"a script that is a step": {tree: `
			sh: sh s | | ./init.sh; exec app
			 init: sh ./init.sh | | sleep 2; seed
			  sleep: sleep 2`,
			expected: "init=task/1 sh=wrapper"},
		"a script that only waits is not": {tree: `
			sh: sh s | | ./poll.sh; exec app
			 poll: sh ./poll.sh | | until nc -z db 1; do sleep 1; done
			  sleep: sleep 1`,
			expected: "sh=wrapper poll=wrapper sleep=keep-alive"},
		"a restart loop is not a timer loop": {tree: `
			sh: sh s | | while true; do node worker.js; sleep 1; done
			 worker: node worker.js | +TERM`,
			expected: "worker=app/1/TERM sh=wrapper"},
		"a run of cron": {tree: `
			cron: cron -f | +TERM
			 fork: cron
			  sh: sh s | >log | backup
			   backup: backup | >log old`,
			expected: "sh=task/1 cron=wrapper fork=wrapper"},
		"a once job":           {options: Options{IsJob: true}, tree: "job: job | old", expected: "job=task/1"},
		"a once job's sleep":   {options: Options{IsJob: true}, tree: "sleep: sleep 5", expected: "sleep=keep-alive"},
		"no task after Ctrl-C": {options: Options{IsJob: true, IsImmediate: true}, tree: "job: job", expected: "job=app/1/TERM"},
		"launchers": {tree: `
			npm: node /usr/bin/npm start | +TERM
			 sudo: sudo app | +TERM
			  app: node cron.js | +TERM :80`,
			expected: "app=app/1/TERM npm=wrapper sudo=wrapper"},
		"a parent that relays output": {tree: `
			relay: python3 run.py | +TERM
			 app: app | +TERM :80 >out`,
			expected: "app=app/1/TERM relay=wrapper"},
		"unless it is the client": {tree: `
			app: node scrape.js | +TERM =9222
			 browser: chromium | +TERM :9222 >out`,
			expected: "app=app/1/TERM"},
		"a shell that ignores its signal": {tree: `
			safe: sh mysqld_safe | -TERM
			 db: mariadbd | +TERM hidden`,
			expected: "db=store/1/TERM safe=wrapper"},
		"a trap script takes its earliest stage": {tree: `
			sh: sh s | | app & ./web.sh & wait
			 app: app | & +TERM
			 web: sh ./web.sh | & +TERM | trap 'kill $!' TERM; nginx & wait
			  nginx: nginx | & +QUIT *80`,
			expected: "web=trap script/1/TERM nginx=proxy/1 app=app/2/TERM sh=wrapper"},
		"a log reader": {tree: `
			sh: sh s | | app | ship
			 app: app | +TERM >a
			 ship: ship | +TERM <a`,
			expected: "app=app/1/TERM sh=wrapper ship=log reader"},
		"a password is not a stream": {tree: `
			sh: sh s | | echo password | app
			 app: app | +TERM <a`,
			expected: "app=app/1/TERM sh=wrapper"},
		"nor is a here-document": {tree: "sh: sh s | | app <<EOF\n app: app | +TERM <a", expected: "app=app/1/TERM sh=wrapper"},
		"the end of a pipeline is": {tree: `
			sh: sh s | | dump | upload
			 upload: upload | +TERM <a`,
			expected: "sh=wrapper upload=log reader"},
		"a hidden process may be the writer": {tree: `
			sh: sh s | | app | tee log
			 app: app | +TERM hidden
			 tee: tee log | <a`,
			expected: "app=app/1/TERM sh=wrapper tee=log reader"},
		"a pipe that a keep-alive holds open": {tree: `
			sh: sh s | | tail -f /dev/null | app
			 tail: tail -f /dev/null | >a
			 app: app | +TERM <a`,
			expected: "app=app/1/TERM sh=wrapper tail=keep-alive"},

		"the table's signal, whatever was received": {options: Options{ReceivedSignal: syscall.SIGINT}, tree: "web: gunicorn | +TERM +INT", expected: "web=app/1/TERM"},
		"but only if it is caught":                  {tree: "httpd: httpd", expected: "httpd=proxy/1/TERM"},
		"the received signal":                       {options: Options{ReceivedSignal: syscall.SIGINT}, tree: "app: app | +INT", expected: "app=app/1/INT"},
		"unless it is another program's": {options: Options{ReceivedSignal: syscall.SIGQUIT}, tree: `
			app: app | +QUIT +TERM
			nginx: nginx | +QUIT *80`,
			expected: "nginx=proxy/1/QUIT app=app/2/TERM"},
		"a configured signal is for the foreground": {options: Options{ConfiguredSignal: syscall.SIGUSR1}, tree: `
			app: app | +USR1
			nginx: nginx | +USR1 +QUIT *80`,
			expected: "nginx=proxy/1/QUIT app=app/2/USR1"},
		"an ignored signal becomes TERM": {options: Options{ConfiguredSignal: syscall.SIGQUIT}, tree: "app: app | -QUIT", expected: "app=app/1/TERM"},
	} {
		tree := parseTree(test.tree)
		var actual []string
		for _, e := range NewStop(test.options).Explain(tree.newInput(Timing{})) {
			text := tree.labels[e.Process.PID] + "=" + e.Role
			if e.Stage != 0 {
				text += fmt.Sprint("/", e.Stage)
			}
			if e.Signal != 0 {
				text += "/" + signals.Name(e.Signal)
			}
			actual = append(actual, text)
		}
		if strings.Join(actual, " ") != test.expected {
			t.Errorf("%s:\n     got %s\nexpected %s", name, strings.Join(actual, " "), test.expected)
		}
	}
}
