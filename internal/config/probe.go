package config

import "time"

// ProbeKind is the type of a probe, and the key that selects it.
type ProbeKind string

const (
	ProbeTCP    ProbeKind = "tcp"
	ProbeUnix   ProbeKind = "unix"
	ProbeHTTP   ProbeKind = "http"
	ProbeFile   ProbeKind = "file"
	ProbeExec   ProbeKind = "exec"
	ProbeNotify ProbeKind = "notify"
)

// Probe is a readiness or liveness check.
type Probe struct {
	Kind    ProbeKind
	Target  string   // The address, path, URL or command.
	Address string   // The address to dial, for ProbeTCP and ProbeHTTP.
	Request string   // For ProbeHTTP.
	Args    []string // For ProbeExec.

	Interval         time.Duration // 0 for a readiness probe with an adaptive interval.
	Timeout          time.Duration // 0 for none.
	FailureThreshold int
}

func (p *Probe) String() string {
	switch p.Kind {
	case ProbeNotify:
		return "sd_notify"
	case ProbeHTTP:
		return p.Target
	}
	return string(p.Kind) + " " + p.Target
}
