module curfew/internal/envfile/composetest

go 1.27.0

require (
	curfew v0.0.0
	github.com/compose-spec/compose-go/v2 v2.18.0
	github.com/sirupsen/logrus v1.10.3
	pgregory.net/rapid v1.3.0
)

require golang.org/x/sys v0.51.0 // indirect

replace curfew => ../../..
