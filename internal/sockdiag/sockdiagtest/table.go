// Package sockdiagtest provides a socket table for tests that open no socket.
package sockdiagtest

import "curfew/internal/sockdiag"

// Table implements sockdiag.Table.
type Table struct{ Listening, Connected, Closing []sockdiag.Socket }

func (t *Table) Listeners() []sockdiag.Socket          { return t.Listening }
func (t *Table) Connections() []sockdiag.Socket        { return t.Connected }
func (t *Table) ClosingConnections() []sockdiag.Socket { return t.Closing }
