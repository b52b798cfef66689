package load

import (
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"curfew/internal/config"
	"curfew/internal/humanize"
)

// probeBuilder is a config.Probe under construction.
type probeBuilder struct {
	config.Probe
	kinds []string
}

func (p *probeBuilder) setKind(kind config.ProbeKind, target string) {
	p.Kind = kind
	p.Target = target
	p.kinds = append(p.kinds, string(kind))
}

var liveDefaults = config.Probe{Interval: 10 * time.Second, FailureThreshold: 3}

var (
	tcpKey = key[probeBuilder]{string(config.ProbeTCP), func(p *probeBuilder, v value) {
		p.Address = v.decodeAddress("localhost")
		p.setKind(config.ProbeTCP, p.Address)
	}}
	unixKey = key[probeBuilder]{string(config.ProbeUnix), func(p *probeBuilder, v value) { p.setKind(config.ProbeUnix, v.decodeString("a socket's path")) }}
	httpKey = key[probeBuilder]{string(config.ProbeHTTP), decodeURL}
	execKey = key[probeBuilder]{string(config.ProbeExec), func(p *probeBuilder, v value) {
		p.Args = v.decodeCommand()
		text, isString := v.raw.(string)
		if !isString {
			text = strings.Join(p.Args, " ")
		}
		p.setKind(config.ProbeExec, text)
	}}
	everyKey = key[probeBuilder]{"every", func(p *probeBuilder, v value) { p.Interval = v.decodePositiveDuration() }}

	readyKeys = []key[probeBuilder]{
		tcpKey, unixKey, httpKey, execKey,
		{string(config.ProbeFile), func(p *probeBuilder, v value) { p.setKind(config.ProbeFile, v.decodeString("a path")) }},
		{string(config.ProbeNotify), func(p *probeBuilder, v value) {
			if v.decodeBool() {
				p.setKind(config.ProbeNotify, "")
			}
		}},
		everyKey,
		{"timeout", func(p *probeBuilder, v value) { p.Timeout = v.decodePositiveDuration() }},
	}
	liveKeys = []key[probeBuilder]{
		tcpKey, unixKey, httpKey, execKey,
		everyKey,
		{"failures", func(p *probeBuilder, v value) { p.FailureThreshold = v.decodeInt(1, 1e9) }},
	}
)

// decodeProbe decodes a probe table. keys must list the probe types first, followed by everyKey.
func (v value) decodeProbe(keys []key[probeBuilder], defaults config.Probe) *config.Probe {
	p := probeBuilder{Probe: defaults}
	previousErrorCount := len(*v.errs)
	decodeKeys(&p, keys, v.decodeTable(`{ tcp = "127.0.0.1:8080" }`), func(string) string { return "" })
	kinds := listKeyNames(keys)
	kinds = kinds[:slices.Index(kinds, everyKey.name)]
	switch {
	case len(p.kinds) > 1:
		v.reportError("has %s; keep one of them", humanize.JoinList(p.kinds, "and"))
	case len(p.kinds) == 0 && len(*v.errs) == previousErrorCount:
		v.reportError("probe type is missing; set one of %s", humanize.JoinList(kinds, "or"))
	}
	return &p.Probe
}

func decodeURL(p *probeBuilder, v value) {
	const expected = `a URL such as "http://127.0.0.1:8080/health" (for https or a password, use exec with curl)`
	p.setKind(config.ProbeHTTP, decodeWith(v, expected, func(text string) (string, bool) {
		if port, _, _ := strings.Cut(strings.TrimPrefix(text, ":"), "/"); isPort(port) { // As for tcp.
			text = "localhost:" + strings.TrimPrefix(text, ":")
		}
		if !strings.Contains(text, "://") {
			text = "http://" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "http" || u.Hostname() == "" || u.User != nil {
			return "", false
		}
		port := u.Port()
		if port == "" {
			port = "80"
		}
		p.Address = net.JoinHostPort(u.Hostname(), port)
		p.Request = "GET " + u.RequestURI() + " HTTP/1.1\r\nHost: " + u.Host + "\r\nUser-Agent: curfew\r\nConnection: close\r\n\r\n"
		return text, isPort(port)
	}))
}
