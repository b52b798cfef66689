package eventloop

import (
	"hash/fnv"
	"slices"

	"curfew/internal/config"
	"curfew/internal/config/load"
	"curfew/internal/envfile"
)

// environmentDigest lets a reload detect a change in a child's env files and secrets. It is that of
// the environment under curfew's own user.
type environmentDigest struct {
	shared, own uint64
	// A top-level env file that a job writes after the child's spawn is no change.
	sharedWithoutPending uint64
	hasSkippedFile       bool
}

func (d environmentDigest) matches(current environmentDigest) bool {
	return d.own == current.own && (d.shared == current.shared || (d.hasSkippedFile && d.sharedWithoutPending == current.sharedWithoutPending))
}

// computeDigests omits a child whose environment has an error. It may be called concurrently.
func (l *loop) computeDigests(cfg *config.Config, children ...*config.Child) map[config.ChildID]environmentDigest {
	builder := load.EnvironmentBuilder{Config: cfg, AllowsPendingFiles: true}
	shared, err := builder.BuildShared(nil)
	digest := environmentDigest{shared: hashEntries(shared), hasSkippedFile: builder.HasSkippedFile}
	if l.pendingEnvFiles != nil {
		reduced := *cfg
		reduced.EnvFiles = slices.DeleteFunc(slices.Clone(cfg.EnvFiles), func(file *config.EnvFile) bool { return slices.Contains(l.pendingEnvFiles, file.Path) })
		env, _ := (&load.EnvironmentBuilder{Config: &reduced}).BuildShared(nil) // Any error is in err too.
		digest.sharedWithoutPending = hashEntries(env)
	}
	digests := map[config.ChildID]environmentDigest{}
	for _, child := range children {
		own := shared.NewOverlay()
		if err == nil && (&load.EnvironmentBuilder{Config: cfg}).AddChildVariables(own, child) == nil {
			digest.own = hashEntries(own)
			digests[child.ID] = digest
		}
	}
	return digests
}

// hashEntries does not depend on their order.
func hashEntries(env *envfile.Environment) (sum uint64) {
	for _, entry := range env.Entries {
		hash := fnv.New64a()
		hash.Write([]byte(entry))
		sum += hash.Sum64()
	}
	return sum
}
