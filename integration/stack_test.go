package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// copyDirectory copies a repository directory into the sandbox.
func (b *sandbox) copyDirectory(directory string) {
	b.requireNoError(os.CopyFS(b.dir, os.DirFS(filepath.Join(repositoryRoot, directory))))
}

func requirePythonModules(t *testing.T, modules string) {
	t.Helper()
	if exec.Command("/usr/bin/python3", "-c", "import "+modules).Run() != nil {
		skipOrFail(t, "Python's "+modules)
	}
}

// stopMidRequest checks that a request in flight gets its response.
func (c *container) stopMidRequest() {
	c.Helper()
	url := c.getPublishedURL("8080")
	c.waitForResponse(url, "200")
	response := startHTTPGet(url + "/order")
	c.waitForEvents("request began")
	c.stopContainer("-t", "30").assertExitStatus(0)
	assertEqual(c.T, "the answer", response(), "200 thanks")
}

func TestNginxGunicornRedis(t *testing.T) {
	requirePrograms(t, "nginx", "gunicorn", "redis-server", "su")
	requirePythonModules(t, "redis")
	const (
		redis    = "redis-server --dir . --save 3600 1"
		gunicorn = "gunicorn shop:app"
		nginx    = "nginx -p . -c nginx.conf"
		inFront  = nginx + ` -g "daemon off;"`
	)
	su := func(command string) string { return "su nobody -s /bin/sh -c '" + command + "'" }
	for name, commands := range map[string][3]string{
		"no exec":     {redis + "; echo bye", gunicorn + "; echo bye", inFront + "; echo bye"},
		"daemonizing": {redis + " --daemonize yes", gunicorn + " --daemon", nginx},
		"under su":    {su(redis), su(gunicorn), su(inFront + " -e stderr >/tmp/nginx.log 2>&1")},
		"into tee":    {redis + " | tee db.log", gunicorn + " 2>&1 | tee web.log", inFront + " 2>&1 | tee proxy.log"},
		"mixed":       {su(redis + " --daemonize yes"), su(gunicorn) + " 2>&1 | tee web.log", nginx},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newContainer(t)
			c.copyDirectory("integration/testdata/stack")
			c.writeFile("curfew.toml", formatShellChildTOML("db", commands[0])+formatShellChildTOML("web", commands[1])+formatShellChildTOML("proxy", commands[2]))
			c.startContainer("-p 127.0.0.1::8080", "curfew").stopMidRequest()
			c.waitForFileMatch("dump.rdb", "paid-in-full")
		})
	}
}

// newPostgresStack returns a container's directory with the stack and a new database.
func newPostgresStack(t *testing.T) (c *container, options string) {
	requirePrograms(t, "nginx", "gunicorn", "curl", "setpriv")
	requirePythonModules(t, "psycopg2")
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if programs == nil {
		skipOrFail(t, "PostgreSQL")
	}
	c = newContainer(t)
	c.copyDirectory("integration/testdata/stack")
	c.runOnHost("setpriv", "--reuid", "postgres", programs[0]+"/initdb", "--no-sync", "-D", "data").assertResult(0)
	c.env = []string{"PG=" + programs[0]}
	return c, "-e " + c.env[0]
}

func TestPostgresStack(t *testing.T) {
	c, options := newPostgresStack(t)
	c.startContainer(options+" -p 127.0.0.1::8080", "curfew").stopMidRequest()
	c.waitForStdout(`"GET /order HTTP/1.1" 200`) // nginx, as www-data, opened /dev/stdout.

	c.writeFile("stderr", "")
	c.startContainer(options, "curfew", "-c", "curfew.toml", "--only", "db", "--", "sh", "-c", `$PG/psql "$DATABASE" -tc "select * from orders"`)
	c.assertExitStatus(0).waitForStdout("paid-in-full").waitForStderr("database system was shut down at").assertStderrExcludes("recovery")
}

func TestDrillOfThePostgresStack(t *testing.T) {
	c, options := newPostgresStack(t)
	stack := c.readFile("curfew.toml")
	drill := func(config string) *container {
		c.writeFile("curfew.toml", config)
		c.writeFile("stdout", "")
		return c.startContainer(options, "curfew", "drill", "--", "curl", "-fsS", "http://127.0.0.1:8080/order")
	}
	drill(stack).assertExitStatus(0).waitForStdout("^Passed: the request finished", "proxy +QUIT", "db +INT")
	drill(`stop_order = ["db", "proxy", "worker", "web"]` + "\n" + stack).assertExitStatus(1).waitForStdout("the request failed with status 22; while it ran, db ended")
	drill(stack + "grace = 0.2").assertExitStatus(1).waitForStdout("the request failed with status .*; while it ran, proxy was killed")
}

func TestPostgresStackStoppedWhileStarting(t *testing.T) {
	c, _ := newPostgresStack(t)
	start := func() *sandbox {
		b := c.sandbox
		b.depth = underShell
		b.writeFile("stderr", "")
		b.startCommand("sh", "-c", "mount -t tmpfs tmpfs /var/lib/nginx && mount -t tmpfs tmpfs /var/run/postgresql && sed -i s,/tmp/,/var/lib/nginx/, nginx.conf && exec curfew")
		return b.waitForStderr("db started")
	}
	b := start()
	began := time.Now()
	b.waitForStderr("proxy ready")
	startUp := time.Since(began)
	b.sendSIGTERM().assertExitStatus(0)

	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		b := start()
		time.Sleep(time.Duration(random.Int64N(int64(startUp)))) // The moment under test.
		if status := b.sendSIGTERM().waitForExit(); status != 0 && status != 143 {
			t.Errorf("exit status %d", status)
		}
		before, after, _ := strings.Cut(b.readFile("stderr"), "curfew: got TERM; stopping")
		names := func(text, verbs string) (list []string) {
			for _, match := range regexp.MustCompile(`curfew: (\w+) (`+verbs+`)`).FindAllStringSubmatch(text, -1) {
				if match[1] != "migrate" || !strings.Contains(before, "migrate finished") {
					list = append(list, match[1])
				}
			}
			return list
		}
		started := names(before, "started")
		slices.Reverse(started)
		assertEqual(t, "started after the stop", fmt.Sprint(names(after, "started")), "[]")
		assertEqual(t, "stopped", fmt.Sprint(names(after, "stopped|finished")), fmt.Sprint(started))
		if t.Failed() {
			return
		}
	}
}
