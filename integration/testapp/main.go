// Testapp simulates the programs that curfew runs in tests. It appends its events to the file
// "events" in its working directory.
//
//	app NAME [flags]
package main

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"curfew/internal/config/load"
	"curfew/signals"
)

var (
	name            string
	flags           = flag.NewFlagSet("app", flag.ExitOnError)
	stopOn          = flags.String("stop", "TERM,INT,QUIT", "the signals that make it drain and exit")
	noHandler       = flags.String("no-handler", "", "signals that it has no handler for")
	ignore          = flags.String("ignore", "", "signals that it ignores")
	drain           = flags.Duration("drain", 150*time.Millisecond, "how long it works after a stop signal")
	drainUntilFile  = flags.Bool("drain-until-file", false, "drain until the file NAME.go exists")
	job             = flags.Bool("job", false, "exit when the file NAME.go exists, signalled or not")
	hang            = flags.Bool("hang", false, "never finish draining")
	exitStatus      = flags.Int("exit", 0, "its exit status")
	reraise         = flags.Bool("reraise", false, "end by the stop signal, as puma does")
	startSubprocess = flags.Bool("sub", false, "start the subprocess NAME-sub, and wait for it when draining")
	copyStdin       = flags.Bool("read", false, "copy standard input, and exit when it ends")
	readyOnFile     = flags.Bool("ready-on-file", false, "listen or notify only when the file NAME.ready exists")
	delay           = flags.Duration("delay", 0, "wait this long before that")
	listen          = flags.String("listen", "", "serve HTTP on a TCP address or a socket's path; 500 while the file NAME.unhealthy exists")
	dropPrivileges  = flags.Bool("drop", false, "change to the user nobody with no exec, which hides its descriptors")
	notify          = flags.Bool("notify", false, "send READY=1, twice")
)

func logEvent(format string, args ...any) {
	if file, err := os.OpenFile("events", os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintf(file, name+" "+format+"\n", args...)
		file.Close()
	}
}

func exitOnError(err error) {
	if err != nil {
		logEvent("failed: %v", err)
		os.Exit(99)
	}
}

func parseSignalList(names string) (list []syscall.Signal) {
	for _, word := range strings.FieldsFunc(names, func(r rune) bool { return r == ',' }) {
		sig, err := load.ParseSignal(word)
		exitOnError(err)
		list = append(list, sig)
	}
	return list
}

func fileExists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

func waitForFile(file string) {
	for !fileExists(file) {
		time.Sleep(2 * time.Millisecond)
	}
}

func main() {
	name = os.Args[1]
	if runTool(name, os.Args[2:]) {
		return
	}
	flags.Parse(os.Args[2:])
	startTime := time.Now()
	received := subscribeToSignals()
	if *dropPrivileges {
		exitOnError(syscall.Setuid(65534))
	}
	var child *exec.Cmd
	if *startSubprocess {
		child = exec.Command(os.Args[0], name+"-sub", "-job")
		child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
		exitOnError(child.Start())
	}
	finished := make(chan bool)
	go func() {
		switch {
		case *job:
			waitForFile(name + ".go")
		case *copyStdin:
			io.Copy(os.Stdout, os.Stdin)
			logEvent("eof")
			time.Sleep(*drain)
		default:
			return
		}
		close(finished)
	}()
	logEvent("up")
	go becomeReady(startTime)

	var stop syscall.Signal
	for stops := signals.NewSet(parseSignalList(*stopOn)...); ; {
		select {
		case sig := <-received:
			logEvent("got %s", signals.Name(sig.(syscall.Signal)))
			if stop == 0 && stops.Has(sig.(syscall.Signal)) && !*hang && !*job {
				stop = sig.(syscall.Signal)
				go func() {
					finishWork(child)
					finished <- true
				}()
			}
		case <-finished:
			fmt.Println(name, "last line")
			logEvent("done")
			if *reraise {
				signals.SwapAction(stop, &signals.Action{})
				syscall.Kill(os.Getpid(), stop)
				time.Sleep(time.Minute)
			}
			os.Exit(*exitStatus)
		}
	}
}

// subscribeToSignals subscribes to all signals but those that the runtime and the kernel send
// during normal operation.
func subscribeToSignals() chan os.Signal {
	received := make(chan os.Signal, 256)
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if sig != syscall.SIGCHLD && (sig != syscall.SIGURG || os.Getenv("GODEBUG") == "asyncpreemptoff=1") {
			signal.Notify(received, sig)
		}
	}
	for _, sig := range parseSignalList(*noHandler) {
		signals.SwapAction(sig, &signals.Action{})
	}
	for _, sig := range parseSignalList(*ignore) {
		signal.Ignore(sig)
	}
	return received
}

func finishWork(child *exec.Cmd) {
	time.Sleep(*drain)
	if *drainUntilFile {
		waitForFile(name + ".go")
	}
	if child != nil {
		exitOnError(os.WriteFile(name+"-sub.go", nil, 0o666))
		exitOnError(child.Wait())
	}
}

func becomeReady(startTime time.Time) {
	if *readyOnFile {
		waitForFile(name + ".ready")
	}
	time.Sleep(time.Until(startTime.Add(*delay)))
	if *notify {
		conn, err := net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET"))
		exitOnError(err)
		logEvent("notifies")
		conn.Write([]byte("STATUS=up\nREADY=1\n"))
		conn.Write([]byte("READY=1"))
	}
	if *listen == "" {
		return
	}
	network := "unix"
	if strings.Contains(*listen, ":") {
		network = "tcp"
	}
	logEvent("listens")
	listener, err := net.Listen(network, *listen)
	exitOnError(err)
	http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fileExists(name + ".unhealthy") {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
}
