// Worker runs one workflow, whose single activity takes five seconds, and records its progress in
// the file "events". The workflow has a fixed ID, so a later run resumes it and does not start another.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const taskQueue = "orders"

func recordEvent(format string, args ...any) {
	file, err := os.OpenFile("events", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	fmt.Fprintf(file, format+"\n", args...)
}

func chargeCard(ctx context.Context) error {
	attempt := activity.GetInfo(ctx).Attempt
	recordEvent("attempt %d began", attempt)
	time.Sleep(5 * time.Second)
	recordEvent("attempt %d done", attempt)
	return nil
}

func processOrder(ctx workflow.Context) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: 12 * time.Second})
	return workflow.ExecuteActivity(ctx, chargeCard).Get(ctx, nil)
}

func submitOrder(temporalClient client.Client) {
	options := client.StartWorkflowOptions{ID: "order-1", TaskQueue: taskQueue, WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE}
	run, err := temporalClient.ExecuteWorkflow(context.Background(), options, processOrder)
	if err == nil {
		err = run.Get(context.Background(), nil)
	}
	if err != nil {
		log.Print(err)
		return
	}
	recordEvent("workflow complete")
}

// connect waits for the server, which may have been started at the same time.
func connect() client.Client {
	for ; ; time.Sleep(200 * time.Millisecond) {
		if temporalClient, err := client.Dial(client.Options{HostPort: "127.0.0.1:7233"}); err == nil {
			return temporalClient
		}
	}
}

func main() {
	temporalClient := connect()
	defer temporalClient.Close()
	// The default WorkerStopTimeout is 0, which abandons the running activities.
	orders := worker.New(temporalClient, taskQueue, worker.Options{WorkerStopTimeout: 20 * time.Second})
	orders.RegisterWorkflow(processOrder)
	orders.RegisterActivity(chargeCard)
	go submitOrder(temporalClient)
	if err := orders.Run(worker.InterruptCh()); err != nil {
		log.Fatal(err)
	}
}
