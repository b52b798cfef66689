package integration

import (
	"os"
	"strings"
	"testing"
)

func TestUserIsNeverInvented(t *testing.T) {
	b := newParallelSandbox(t)
	requireRoot(t)
	b.env = []string{"USER=app"}
	b.writeFile("passwd", "app:x:1234:1234::/home/app:/bin/sh\n")
	b.startCommand("sh", "-c", "mount --bind passwd /etc/passwd && exec curfew --user app id -u").assertExitStatus(0).waitForStdout("^1234$")
}

func TestUserKeepsThePlatformsGroups(t *testing.T) {
	t.Parallel()
	requireRoot(t)
	for user, expected := range map[string]string{"app": "1234 20 2000", "app:50": "50 2000", "4321": "0 2000"} {
		b := newSandbox(t)
		b.writeFile("passwd", "root:x:0:0::/root:/bin/sh\napp:x:1234:1234::/home/app:/bin/sh\n")
		b.writeFile("group", "root:x:0:\ndisk:x:6:root\nstaff:x:20:app\n")
		b.startCommand("sh", "-c", "mount --bind passwd /etc/passwd && mount --bind group /etc/group && exec setpriv --groups 0,6,2000 curfew --user "+user+" id -G")
		b.assertExitStatus(0).waitForStdout("^" + expected + "$")
	}
}

func TestNoMessageShowsAnExpandedValue(t *testing.T) {
	t.Parallel()
	const secret = `s3"cr/et`
	for name, test := range map[string]struct{ keys, message string }{
		"exec probe":     {`ready = { exec = ["sh", "-c", "echo $0; exit 1", "${PW}"], timeout = 3 }`, `exit 1 \$\{PW\}: exit status 1, "\$\{PW\}"`},
		"rejected URL":   {`ready = { http = "http://app:${PW}@localhost/" }`, `http://app:\$\{PW\}@localhost`},
		"URL":            {`ready = { http = "http://localhost:1/?token=${PW}", timeout = 3 }`, `token=\$\{PW\}`},
		"probe":          {`ready = { exec = ["PGPASSWORD=${PW}", "psql"], timeout = 3 }`, `cannot run "PGPASSWORD=\$\{PW\}"`},
		"short value":    {`ready = { exec = ["${SHORT}"], timeout = 3 }`, `cannot run "\$\{SHORT\}"`},
		"hook":           {`pre_stop = ["A=${PW}"]` + "\n" + `live = { exec = "false", every = 0.05 }`, `cannot run "A=\$\{PW\}"`},
		"part of a user": {`user = "${PAIR}"`, `"\$\{PAIR\}"`},
		"cleaned path":   {`dir = "${URL}"`, `/\$\{URL\}"`},
		"lower case":     {`schedule = "${URL}"`, `"\$\{URL\}"`},
		"user":           {`user = "${PW}"`, `"\$\{PW\}"`},
		"dir":            {`dir = "${PW}"`, `/\$\{PW\}"`},
		"env file":       {`env_file = "${PW}"`, `/\$\{PW\}:`},
		"duration":       {`grace = "${PW}"`, `"\$\{PW\}"`},
		"signal":         {`stop_signal = "${PW}"`, `"\$\{PW\}"`},
		"reason":         {`dir = "${NOPE:?${PW}}"`, `\$\{PW\}`},
	} {
		t.Run(name, func(t *testing.T) {
			b := newParallelSandbox(t)
			requireRoot(t)
			b.env = []string{"PW=" + secret, "SHORT=zq", "PAIR=" + secret + ":group", "URL=X://" + secret}
			b.startWithConfig(formatChildTOML("web", "", test.keys)).waitForStderr(test.message).waitForExit()
			if output := b.readFile("stderr") + b.runOnHost("curfew", "check").output; strings.Contains(output, "cr/et") || strings.Contains(output, `"zq`) {
				t.Errorf("the secret is in:\n%s", output)
			}
		})
	}
}

func TestNotifyRejectsAnotherContainersRoot(t *testing.T) {
	b := newParallelSandbox(t)
	requireRoot(t)
	b.startWithConfig(formatShellChildTOML("web", "echo $NOTIFY_SOCKET >address; exec ./app web", "ready = { notify = true }")).waitForEvents("web up")
	address := strings.TrimSpace(b.readFile("address"))
	b.requireNoError(os.Mkdir(b.getPath("root"), 0o755))
	b.runOnHost("cp", "-L", "app", "root").assertResult(0)
	otherPIDNamespace := b.newNsenterCommand("./app", "-send", "unixgram", address)
	otherPIDNamespace.Args[3] = "-n" // In place of -p.
	b.runToCompletion(otherPIDNamespace, strings.NewReader("READY=1")).assertResult(0)

	// It shares the PID namespace, and stays alive until its input ends.
	otherRoot := b.newNsenterCommand("chroot", "root", "/app", "-send", "unixgram", address)
	input, err := otherRoot.StdinPipe()
	b.requireNoError(err)
	b.requireNoError(otherRoot.Start())
	defer otherRoot.Wait()
	defer input.Close()
	input.Write([]byte("READY=1"))
	b.waitForStderr("waiting for web to be ready").assertStderrExcludes("web ready")

	b.runToCompletion(b.newNsenterCommand("./app", "-send", "unixgram", address), strings.NewReader("READY=1")).assertResult(0)
	b.waitForStderr("web ready")
}

func TestNoMessageShowsAWordOfAnExpandedCommand(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("a.ini", "[program:a]\ncommand=%(ENV_LINE)s")
	b.runOnHost("LINE=PGPASSWORD=secret psql", "curfew", "check", "-c", "a.ini").assertResult(0, `cannot run "%\(ENV_LINE\)s"`)
}
