package load

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"curfew/internal/config"
	"curfew/internal/envfile"
)

// findTimeZone returns the TZ that the child will have. An error in an env file is reported at its spawn.
func (b *childBuilder) findTimeZone(v value) string {
	env := v.loader.variables.NewOverlay()
	builder := EnvironmentBuilder{Config: &config.Config{}}
	_ = builder.AddChildVariables(env, &config.Child{Env: b.Env, EnvFiles: b.EnvFiles})
	zoneName, isSet := envfile.NewEnvironment(env.Entries).Lookup("TZ")
	if !isSet {
		zoneName, _ = v.expander.Lookup("TZ")
	}
	return zoneName
}

// cronStarBit marks a field that begins with *. If a day field has it, a date must match both.
const cronStarBit = 1 << 63

// decodeSchedule returns nil after an error.
func (v value) decodeSchedule(zoneName string) *config.Schedule {
	const expected = `five cron fields such as "*/5 * * * *", "@hourly" or "@every 90s"`
	text := strings.Join(strings.Fields(strings.ToLower(v.decodeString(expected))), " ")
	if text == "" {
		return nil
	}
	schedule := &config.Schedule{Text: text}
	var err error
	if schedule.Location, err = loadLocation(strings.TrimPrefix(zoneName, ":")); err != nil {
		v.reportError(`unknown time zone %q in TZ; use a name such as "Europe/Paris", and install the package tzdata`, zoneName)
		return nil
	}
	switch interval, isInterval := strings.CutPrefix(text, "@every "); {
	case isInterval:
		schedule.Interval = v.withRaw(interval).decodePositiveDuration()
		return schedule
	case text == "@reboot":
		v.reportError("for one run at the start, use once = true")
		return nil
	case strings.Contains(text, "="):
		v.reportError(`set the time zone with env = { TZ = "..." }`)
		return nil
	}
	parsed, err := cron.ParseStandard(replaceSundaySeven(text))
	if strings.Contains(text, "*-") { // The parser would ignore the rest.
		err = errors.New("a range cannot begin with *")
	}
	if written, _ := v.raw.(string); err != nil && strings.Contains(written, "${") { // The parser's error quotes parts of the value.
		err = errors.New("after its expansion")
	}
	if err != nil {
		v.reportError("%q is not valid (%v); expected %s", text, err, expected)
		return nil
	}
	schedule.Fields = parsed.(*cron.SpecSchedule)
	if fields := strings.Fields(text); len(fields) == 5 && (fields[2][0] == '*' || fields[4][0] == '*') { // As in cron, also with a step.
		schedule.Fields.Dow |= cronStarBit
	}
	if schedule.FindNextRun(time.Now()).IsZero() {
		v.reportError("%q names no date that exists; correct the day or the month", text)
	}
	return schedule
}

func loadLocation(name string) (*time.Location, error) {
	switch {
	case name == "":
		return time.Local, nil
	case name[0] != '/':
		return time.LoadLocation(name)
	case mayBlock(name):
		return nil, os.ErrInvalid
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return time.LoadLocationFromTZData(name, data)
}

// replaceSundaySeven rewrites the day of the week 7, which the parser rejects, as 0.
func replaceSundaySeven(text string) string {
	fields := strings.Fields(text)
	if len(fields) != 5 {
		return text
	}
	fields[4] = strings.NewReplacer("sun-sun", "0", "0-sun", "0", "-sun", "-7").Replace(fields[4])
	for day, name := range strings.Fields("sun mon tue wed thu fri sat") {
		fields[4] = strings.ReplaceAll(fields[4], name, strconv.Itoa(day))
	}
	items := strings.Split(fields[4], ",")
	for i, item := range items {
		days, stepText, hasStep := strings.Cut(item, "/")
		if !hasStep {
			stepText = "1"
		}
		firstText, endsOnSeven := strings.CutSuffix(days, "-7")
		first, firstErr := strconv.Atoi(firstText)
		step, _ := strconv.Atoi(stepText)
		switch {
		case firstText == "7" && step > 0:
			items[i] = "0"
		case endsOnSeven && firstErr == nil && step > 0:
			items[i] = fmt.Sprintf("%d-6/%d", first, step)
			if (7-first)%step == 0 {
				items[i] += ",0"
			}
		}
	}
	fields[4] = strings.Join(items, ",")
	return strings.Join(fields, " ")
}
