package integration

import "testing"

func TestReload(t *testing.T) {
	b := newParallelSandbox(t)
	db := formatChildTOML("db", "")
	b.writeFile("mail.env", "A=1")
	mail := formatChildTOML("mail", "", "env_file = 'mail.env'", "after = []")
	b.startWithConfig(db+formatChildTOML("api", "")+formatChildTOML("old", "")+mail).waitForEvents("db up", "api up", "old up", "mail up")
	b.runControlCommand("reload").assertResult(0, `\Ano child has changed\n\z`)

	b.writeFile("curfew.toml", db+"[[child]]\nname = 'api'")
	b.runControlCommand("reload").assertResult(2, "has no command", "nothing was changed")

	b.writeFile("curfew.toml", "log = 'json'"+db+formatChildTOML("api", "-notify", "ready = { notify = true }")+formatChildTOML("new", "", "replicas = 1")+mail)
	b.runControlCommand("restart", "api").assertResult(0, "api has changed in .* run curfew reload")
	b.waitForEventCount("api up", 2).writeFile("events", "")
	b.writeFile("mail.env", "A=2")
	b.runControlCommand("reload").assertResult(0, "^api: changed and restarted\nold: removed and stopped\nmail: changed and restarted\nnew.1: added and started$", "log has changed")
	b.waitForEvents("new up", "mail up").assertEventOrder("old done", "api got TERM", "api done", "api notifies", "new up").assertSignals("db", "")

	b.writeFile("curfew.toml", db+formatShellChildTOML("migrate", "false", "once = true"))
	b.runControlCommand("reload").assertResult(1, "^migrate: added$", "migrate exited with status 1")
	b.assertSignals("db", "").sendSIGTERM().assertExitStatus(0)
}

func TestReloadKeepsTheStartOrderAcrossAnUnchangedChild(t *testing.T) {
	b := newParallelSandbox(t)
	formatConfig := func(migration, webFlags string) string {
		return formatShellChildTOML("migrate", migration, "once = true") + formatChildTOML("cache", "") +
			formatShellChildTOML("tick", "echo tick >>events", "schedule = '@every 50ms'") + formatChildTOML("web", webFlags)
	}
	b.startWithConfig(formatConfig("true", "")).waitForEvents("web up").writeFile("curfew.toml", formatConfig("exit 1", "-drain 1ms"))
	b.runControlCommand("reload").assertResult(1, "migrate exited with status 1")
	assertEqual(t, "state of web", b.getChildStatuses()["web"].State, "waiting")
	b.runControlCommand("start", "web").assertResult(1, "web waits for migrate, which is failed")
	b.waitForEventCount("tick", b.countEvents("tick")+2)
}

func TestReloadRefusesAChildThatCannotStart(t *testing.T) {
	b := newParallelSandbox(t)
	requireRoot(t)
	job := formatShellChildTOML("job", "true", "once = true")
	b.startWithConfig(job + formatChildTOML("web", "")).waitForEvents("web up")
	for _, text := range []string{
		job + formatChildTOML("web", "", "env_file = 'absent'"),
		job + formatChildTOML("web", "", "log_file = 'absent/log'"),
		job + formatChildTOML("web", "", "dir = 'absent'"),
		job + formatChildTOML("web", "", "user = 'absent'"),
		job + formatChildTOML("web", "", `replicas = "${absent}"`),
		job + formatShellChildTOML("web", "./absent"),
		"env_file = 'absent'" + job + formatChildTOML("web", ""),
	} {
		b.writeFile("curfew.toml", text)
		b.runControlCommand("reload").assertResult(2, "absent", "nothing was changed")
	}
	b.assertSignals("web", "")

	b.writeFile("curfew.toml", formatShellChildTOML("job", "touch created", "once = true")+formatChildTOML("web", "", "env_file = 'created'"))
	b.runControlCommand("reload").assertResult(0, "web: changed and restarted")
}

func TestReloadComparesEnvFiles(t *testing.T) {
	b := newParallelSandbox(t)
	requireRoot(t)
	b.writeFile("own.env", "CACHE=${HOME}/cache\nUSER=a")
	b.startWithConfig("env_file = 'generated.env'"+formatChildTOML("db", "", "env_file = 'own.env'", "user = 'nobody'")+
		formatShellChildTOML("job", "echo A=1 >generated.env", "once = true")+formatChildTOML("web", "", "env_file = 'own.env'", "user = 'nobody'")).waitForEvents("db up", "web up")
	b.runControlCommand("reload").assertResult(0, `\Ano child has changed\n\z`)
	b.writeFile("own.env", "CACHE=${HOME}/cache\nUSER=b")
	b.runControlCommand("reload").assertResult(0, `\Adb: changed and restarted\nweb: changed and restarted\n\z`)
	b.writeFile("own.env", "A='open")
	b.runControlCommand("reload").assertResult(2, "own.env:1", "nothing was changed")
}

func TestReloadComparesTheEnvFilesThatAChildRead(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("base.env", "B=1")
	b.startWithConfig("env_file = ['base.env', 'generated.env']" + formatChildTOML("db", "") + formatShellChildTOML("job", "echo A=1 >generated.env", "once = true"))
	b.waitForStderr("job finished").writeFile("base.env", "B=2")
	b.runControlCommand("reload").assertResult(0, "^db: changed")
}

func TestReloadDoesNotUndoAStop(t *testing.T) {
	b := newParallelSandbox(t)
	formatConfig := func(key string) string {
		return formatChildTOML("a", "", key) + formatChildTOML("slow", "-drain-until-file", key) + formatChildTOML("report", "", "schedule = '@yearly'", key) +
			formatShellChildTOML("mount", "true", "once = true", "after = []", "post_stop = './app unmount -job'", key)
	}
	b.startWithConfig(formatConfig("grace = 100")).waitForEvents("a up", "slow up").waitForStderr("mount finished")
	b.runControlCommand("stop", "report").assertResult(0)
	b.writeFile("curfew.toml", formatConfig("grace = 101"))
	reloaded := make(chan commandResult, 1)
	go func() { reloaded <- b.runControlCommand("reload") }()
	b.waitForEvents("slow got TERM", "unmount up")
	b.runControlCommand("stop", "a").assertResult(0)
	b.runControlCommand("stop", "mount").assertResult(0)
	b.unblockApp("slow").unblockApp("unmount")
	(<-reloaded).assertResult(0, "^a: changed\nslow: changed and restarted\nreport: changed\n")
	statuses := b.getChildStatuses()
	assertEqual(t, "states", statuses["a"].State+" "+statuses["report"].State, "stopped stopped")
}

func TestLogsFollowsTheChildrenThatAReloadAdds(t *testing.T) {
	b := newParallelSandbox(t)
	formatConfig := func(replicaCount string) string {
		return "log = 'prefix'" + formatShellChildTOML("worker", "echo hello; exec sleep 1000", "replicas = "+replicaCount)
	}
	b.startWithConfig(formatConfig("1")).waitForStdout("hello")
	client := b.newNsenterCommand("curfew", "logs", "-f", "worker")
	client.Stdout = b.createFile("followed")
	b.requireNoError(client.Start())
	b.waitForFileMatch("followed", `^worker.1 \| hello`).writeFile("curfew.toml", formatConfig("2"))
	b.runControlCommand("reload").assertResult(0)
	b.waitForFileMatch("followed", `^worker.2 \| hello`).sendSIGTERM().waitForExit()
	client.Wait()
}
