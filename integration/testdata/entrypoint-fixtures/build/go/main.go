package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func logEvent(event string) {
	events, err := os.OpenFile(os.Getenv("EVENTS"), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		panic(err)
	}
	defer events.Close()
	fmt.Fprintln(events, event)
}

func main() {
	noHandler := flag.Bool("no-handler", false, "handle no signal")
	cleanupDuration := flag.Duration("cleanup", 0, "duration of the cleanup that follows the drain")
	flag.Parse()
	stopping := make(chan struct{})
	server := &http.Server{Addr: "127.0.0.1:8000", Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/slow":
			logEvent("work started")
			time.Sleep(2 * time.Second)
		case "/poll":
			logEvent("work started")
			<-stopping
		}
		fmt.Fprint(w, "done")
	})}
	logEvent("started")
	if *noHandler {
		panic(server.ListenAndServe())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	go server.ListenAndServe()
	<-ctx.Done()
	stop() // A second signal is fatal from here on.
	close(stopping)
	server.Shutdown(context.Background())
	time.Sleep(*cleanupDuration)
	logEvent("drained")
}
