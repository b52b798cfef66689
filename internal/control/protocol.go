// Package control implements the control socket, its client and the health endpoint.
package control

import (
	"bufio"
	"context"
	"io"
	"net/url"
	"strconv"
	"strings"
)

// The control protocol is one URL-encoded line in each direction. After Logs and Attach, the server
// then sends raw output, and the client sends further requests.

// Request is a command or query.
type Request struct {
	Command string
	Names   []string // Of children.
	Signal  int

	// The form of the output.
	IsJSON, IsTerminal, HasColor bool

	// For Logs.
	LineCount int // Negative for all.
	Follows   bool

	// For the requests that follow Attach.
	Input         []byte
	Rows, Columns int
}

// Values of Request.Command.
const (
	Status  = "status"
	Health  = "health"
	Explain = "explain"
	Start   = "start"
	Stop    = "stop"
	Restart = "restart"
	Signal  = "signal"
	Reload  = "reload"
	Logs    = "logs"
	Attach  = "attach"

	Ping     = "ping"     // For /livez.
	Describe = "describe" // Asks for the working directory, the config's path and the arguments, and as Output, the CURFEW_* variables.
	Input    = "input"
	Resize   = "resize"
)

// Response is sent when the request has taken effect.
type Response struct {
	ExitCode int      // For the client.
	Message  string   // For standard error.
	Output   string   // For standard output.
	Values   []string // For Describe.

	OpenStream func() Stream // On the server, for Logs and Attach.
}

// Stream is the output that follows a response.
type Stream interface {
	Read() []byte // Empty at the end.
	HandleRequest(Request)
	Close()
}

// Handler submits a request to the event loop, and waits for its response or until ctx is done.
type Handler func(ctx context.Context, request Request) Response

func writeRequest(w io.Writer, request Request) error {
	return writeMessage(w, url.Values{
		"command":  {request.Command},
		"name":     request.Names,
		"signal":   {strconv.Itoa(request.Signal)},
		"json":     {strconv.FormatBool(request.IsJSON)},
		"terminal": {strconv.FormatBool(request.IsTerminal)},
		"color":    {strconv.FormatBool(request.HasColor)},
		"lines":    {strconv.Itoa(request.LineCount)},
		"follow":   {strconv.FormatBool(request.Follows)},
		"input":    {string(request.Input)},
		"rows":     {strconv.Itoa(request.Rows)},
		"columns":  {strconv.Itoa(request.Columns)},
	})
}

func readRequest(input *bufio.Reader) (request Request, ok bool) {
	message := readMessage(input)
	return Request{
		Command:    message.Get("command"),
		Names:      message["name"],
		Signal:     getInt(message, "signal"),
		IsJSON:     message.Get("json") == "true",
		IsTerminal: message.Get("terminal") == "true",
		HasColor:   message.Get("color") == "true",
		LineCount:  getInt(message, "lines"),
		Follows:    message.Get("follow") == "true",
		Input:      []byte(message.Get("input")),
		Rows:       getInt(message, "rows"),
		Columns:    getInt(message, "columns"),
	}, message.Has("command")
}

func writeResponse(w io.Writer, response Response) error {
	return writeMessage(w, url.Values{
		"code":    {strconv.Itoa(response.ExitCode)},
		"message": {response.Message},
		"output":  {response.Output},
		"value":   response.Values,
	})
}

func readResponse(input *bufio.Reader) (response Response, ok bool) {
	message := readMessage(input)
	return Response{ExitCode: getInt(message, "code"), Message: message.Get("message"), Output: message.Get("output"), Values: message["value"]}, message.Has("code")
}

// writeMessage makes one call of Write. It keeps spaces, so that a message is readable by any client.
func writeMessage(w io.Writer, message url.Values) error {
	_, err := io.WriteString(w, strings.ReplaceAll(message.Encode(), "+", " ")+"\n")
	return err
}

// readMessage returns nil unless the next line is complete and valid.
func readMessage(input *bufio.Reader) url.Values {
	line, readErr := input.ReadString('\n')
	message, err := url.ParseQuery(strings.TrimSuffix(line, "\n"))
	if readErr != nil || err != nil {
		return nil
	}
	return message
}

func getInt(message url.Values, name string) int {
	number, _ := strconv.Atoi(message.Get(name)) // An absent value is 0.
	return number
}
