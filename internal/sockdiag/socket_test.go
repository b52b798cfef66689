package sockdiag

import (
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestHasRequestInFlight(t *testing.T) {
	const second = time.Second
	for name, test := range map[string]struct {
		socket   Socket
		expected bool
	}{
		"a connection with no data":    {Socket{LastDataReceived: 2 * second}, false},
		"a first request":              {Socket{BytesReceived: 9, LastDataReceived: 5 * second}, true},
		"a later request":              {Socket{BytesReceived: 9, BytesSent: 9, LastDataReceived: 2 * second, LastDataSent: 5 * second}, true},
		"an idle keep-alive":           {Socket{BytesReceived: 9, BytesSent: 9, LastDataReceived: 5 * second, LastDataSent: 2 * second}, false},
		"a streamed response":          {Socket{BytesReceived: 9, BytesSent: 9, LastDataReceived: 5 * second, LastDataSent: second / 2}, true},
		"a slow reader":                {Socket{BytesReceived: 9, BytesSent: 9, SendQueue: 9, LastDataReceived: 5 * second, LastDataSent: 2 * second}, true},
		"a tie with the request last":  {Socket{BytesReceived: 9, BytesSent: 9, DataSegmentsIn: 2, LastDataReceived: 2 * second, LastDataSent: 2 * second, LastAckSeen: 2 * second}, true},
		"a tie with the response last": {Socket{BytesReceived: 9, BytesSent: 9, DataSegmentsIn: 1, LastDataReceived: 2 * second, LastDataSent: 2 * second, LastAckSeen: 2 * second}, false},
		"a minute of silence":          {Socket{BytesReceived: 9, LastDataReceived: time.Minute}, false},
	} {
		test.socket.Local = netip.MustParseAddrPort("127.0.0.1:80")
		if actual := test.socket.HasRequestInFlight(); actual != test.expected {
			t.Errorf("%s: got %v", name, actual)
		}
	}
}

func TestTableShowsARealRequest(t *testing.T) {
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "socket")} {
		listener, err := net.Listen(network, address)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		client, _ := net.Dial(network, listener.Addr().String())
		defer client.Close()
		server, _ := listener.Accept()
		defer server.Close()
		client.Write([]byte("request"))
		io.ReadFull(server, make([]byte, len("request")))

		table := NewTable()
		index := slices.IndexFunc(table.Listeners(), func(s Socket) bool { return s.Path == address || s.Local.String() == listener.Addr().String() })
		if index < 0 {
			t.Fatalf("%s: the listener is missing", network)
		}
		found := table.Listeners()[index]
		accepted := slices.DeleteFunc(table.Connections(), func(s Socket) bool { return !found.HasAccepted(&s) })
		if found.ListensOutward() || len(accepted) != 1 || !accepted[0].HasRequestInFlight() {
			t.Errorf("%s: got the listener %+v and the connections %+v", network, found, accepted)
		}
	}
}
