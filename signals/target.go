package signals

// Target selects the processes of a tree that a signal is sent to.
type Target int

const (
	TargetAuto  Target = iota // The routing rules decide.
	TargetMain                // Only the main process.
	TargetAll                 // Every process.
	TargetGroup               // The process group of the main process.
)
