package load

import (
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"curfew/internal/config"
	"curfew/internal/humanize"
	"curfew/signals"
)

// key is a valid name in a table, with the function that decodes its value into a T.
type key[T any] struct {
	name   string
	decode func(*T, value)
}

func listKeyNames[T any](keys []key[T]) (list []string) {
	for _, k := range keys {
		list = append(list, k.name)
	}
	return list
}

// decodeKeys decodes entries in the order of keys, because a key can depend on an earlier one.
// getHint returns the hint for an unknown key, or "" for a spelling suggestion.
func decodeKeys[T any](target *T, keys []key[T], entries []entry, getHint func(name string) string) {
	for _, k := range keys {
		for _, e := range entries {
			if e.name == k.name {
				k.decode(target, e.value)
			}
		}
	}
	for _, e := range entries {
		if !e.hasTooManyErrors() && !slices.ContainsFunc(keys, func(k key[T]) bool { return k.name == e.name }) {
			hint := getHint(e.name)
			if hint == "" {
				hint = humanize.FormatSuggestion(e.name, listKeyNames(keys))
			}
			e.reportErrorf("unknown key %q; %s", e.key, hint)
		}
	}
}

var topKeys = []key[loader]{
	{"env_file", func(l *loader, v value) {
		for _, file := range v.decodeEnvFiles() {
			l.loadEnvFile(file)
		}
	}},
	{"secrets", func(l *loader, v value) { l.Secrets = append(l.Secrets, v.decodeSecretNames()...) }},
	{"env", func(l *loader, v value) { maps.Copy(l.envTable, v.decodeEnvironment()) }},
	{"stop_timeout", func(l *loader, v value) { l.StopTimeout = v.decodePositiveDuration() }},
	{"stop_delay", func(l *loader, v value) {
		l.delayValue = &v
		l.IsStopDelayAuto = false // An earlier file of a directory may have set either.
		l.StopDelay = 0
		if text, ok := v.expandString(`a duration or "auto"`); strings.EqualFold(strings.TrimSpace(text), "auto") {
			l.IsStopDelayAuto = true
		} else if ok {
			l.StopDelay = v.decodeDuration()
		}
	}},
	{"stop_order", func(l *loader, v value) { l.orderValue = &v }},
	{"stop_on", func(l *loader, v value) {
		l.StopOn = 0
		l.ConditionalStopOn = 0
		if v.decodeList() == nil {
			v.reportError("is empty, so nothing could stop curfew; name a signal such as TERM")
		}
		for _, item := range v.decodeList() {
			sig, ok := item.decodeCatchableSignal()
			if ok {
				l.StopOn |= signals.NewSet(sig)
			}
		}
	}},
	{"log", func(l *loader, v value) { l.Log = decodeEnum(v, config.LogInherit, config.LogPrefix, config.LogJSON) }},
	{"timestamps", func(l *loader, v value) { l.Timestamps = v.decodeBool() }},
	{"health_listen", func(l *loader, v value) { l.HealthListen = v.decodeAddress("") }},
	{"child", func(l *loader, v value) { l.childValues = append(l.childValues, v.decodeList()...) }},
}

var childKeys = []key[childBuilder]{
	{"name", func(*childBuilder, value) {}},     // Decoded earlier, for the location of errors.
	{"replicas", func(*childBuilder, value) {}}, // Likewise, since the other keys can use CURFEW_REPLICA.
	{"secrets", func(b *childBuilder, v value) { b.Secrets = v.decodeSecretNames() }},
	{"env", func(b *childBuilder, v value) { b.Env = v.decodeEnvironment() }},
	{"env_file", func(b *childBuilder, v value) { b.EnvFiles = v.decodeEnvFiles() }},
	{"command", func(b *childBuilder, v value) { b.Args = v.decodeCommand() }},
	{"once", func(b *childBuilder, v value) {
		if v.decodeBool() {
			b.makeJob()
		}
	}},
	{"schedule", func(b *childBuilder, v value) {
		if b.IsJob {
			v.reportError("a job with once = true runs at the start; remove once or schedule")
		}
		b.makeJob()
		b.Schedule = v.decodeSchedule(b.findTimeZone(v))
		b.Essential = false
		b.Follow = config.FollowAuto // The run lasts as long as the work that it put in the background.
		b.DetectsJobs = true
	}},
	{"timeout", func(b *childBuilder, v value) { b.Timeout = v.decodePositiveDuration() }},
	{"autostart", func(b *childBuilder, v value) {
		b.IsManual = !v.decodeBool()
		b.Essential = b.Essential && !b.IsManual
	}},
	{"after", func(b *childBuilder, v value) { b.afterValue = &v }},
	{"ready", func(b *childBuilder, v value) { b.ReadinessProbe = v.decodeProbe(readyKeys, config.Probe{}) }},
	{"live", func(b *childBuilder, v value) { b.LivenessProbe = v.decodeProbe(liveKeys, liveDefaults) }},
	{"restart", func(b *childBuilder, v value) {
		b.Restart = decodeEnum(v, config.RestartNo, config.RestartOnFailure, config.RestartAlways)
		if b.Restart == config.RestartAlways {
			b.MaxRestarts = config.Unset
		}
	}},
	{"max_restarts", func(b *childBuilder, v value) { b.MaxRestarts = v.decodeInt(0, 1e9) }},
	{"restart_delay", func(b *childBuilder, v value) { b.RestartDelay = v.decodeDuration() }},
	{"essential", func(b *childBuilder, v value) { b.Essential = v.decodeBool() }},
	{"follow", func(b *childBuilder, v value) {
		b.Follow = decodeEnum(v, config.FollowAuto, config.FollowAlways, config.FollowNever)
	}},
	{"enabled", func(b *childBuilder, v value) {
		b.disabled = decodeWith(v, "true, false or a string", func(text string) (bool, bool) {
			rest, negated := strings.CutPrefix(text, "!")
			return isFalse(strings.TrimSpace(rest)) != negated, true
		})
	}},
	{"grace", func(b *childBuilder, v value) { b.GracePeriod = v.decodeDuration() }},
	{"stop_signal", func(b *childBuilder, v value) {
		sig, ok := v.decodeSignal("none")
		b.StopSignal = sig
		b.NoStopSignal = ok && sig == 0
	}},
	{"pre_stop", func(b *childBuilder, v value) { b.PreStop = v.decodeCommand() }},
	{"post_stop", func(b *childBuilder, v value) { b.PostStop = v.decodeCommand() }},
	{"stop_target", func(b *childBuilder, v value) {
		targets := []string{signals.TargetAuto: "auto", signals.TargetMain: "main", signals.TargetAll: "all"}
		b.StopTarget = signals.Target(slices.Index(targets, decodeEnum(v, targets...)))
	}},
	{"drain", func(b *childBuilder, v value) {
		b.Drain = decodeEnum(v, config.DrainAuto, config.DrainAlways, config.DrainNever)
	}},
	{"ok_exit", func(b *childBuilder, v value) {
		for _, item := range v.decodeList() {
			b.OKExit = append(b.OKExit, item.decodeInt(0, 255))
		}
	}},
	{"signals", func(b *childBuilder, v value) {
		for _, e := range v.decodeTable(`{ HUP = "USR2" }`) {
			from, fromOK := v.withRaw(e.name).decodeCatchableSignal()
			to, toOK := v.withRaw(e.raw).decodeSignal("ignore")
			if fromOK && toOK {
				b.Signals[from] = to
			}
		}
	}},
	{"user", func(b *childBuilder, v value) { b.User = v.decodeString(`a user such as "www-data" or "1000:1000"`) }},
	{"dir", func(b *childBuilder, v value) { b.Dir = v.decodePath() }},
	{"umask", func(b *childBuilder, v value) { b.Umask = v.decodeUmask() }},
	{"log_file", func(b *childBuilder, v value) {
		file := v.decodeLogFile()
		b.LogFiles = [2]config.LogFile{file, file}
	}},
	{"tty", func(b *childBuilder, v value) {
		if v.decodeBool() {
			b.Stdin = config.StdinPTY
			b.MergesStderr = true
		}
	}},
}

// decodeAddress decodes host:port, :port or port. host is the default host.
func (v value) decodeAddress(host string) string {
	return decodeWith(v, `an address such as "127.0.0.1:8080"`, func(text string) (string, bool) {
		if !strings.Contains(text, ":") {
			text = ":" + text
		}
		configuredHost, port, err := net.SplitHostPort(text)
		if configuredHost != "" {
			host = configuredHost
		}
		return net.JoinHostPort(host, port), err == nil && isPort(port)
	})
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}
