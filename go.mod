module curfew

go 1.27.0

require (
	github.com/BurntSushi/toml v1.6.0
	github.com/moby/sys/user v0.5.1
	github.com/robfig/cron/v3 v3.0.1
	golang.org/x/sys v0.51.0
	golang.org/x/term v0.49.0
	mvdan.cc/sh/v3 v3.15.0
	pgregory.net/rapid v1.3.0
)
