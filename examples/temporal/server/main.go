// Server is a Temporal server on SQLite, configured by server.yaml in the working directory.
package main

import (
	"log"
	"os"

	"go.temporal.io/server/common/config"
	temporallog "go.temporal.io/server/common/log"
	_ "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/schema/sqlite"
	"go.temporal.io/server/temporal"
)

func main() {
	if err := runServer(); err != nil {
		log.Fatal(err)
	}
}

func runServer() error {
	cfg, err := config.Load(config.WithConfigFile("server.yaml"))
	if err != nil {
		return err
	}
	if err := createDatabase(cfg.Persistence.DataStores["sqlite"].SQL); err != nil {
		return err
	}
	server, err := temporal.NewServer(
		temporal.WithConfig(cfg),
		temporal.ForServices(temporal.DefaultServices),
		temporal.WithLogger(temporallog.NewZapLogger(temporallog.BuildZapLogger(temporallog.Config{Level: "fatal"}))),
		temporal.InterruptOn(temporal.InterruptCh()),
	)
	if err != nil {
		return err
	}
	return server.Start()
}

// createDatabase does nothing if the file exists.
func createDatabase(database *config.SQL) error {
	if _, err := os.Stat(database.DatabaseName); err == nil {
		return nil
	}
	if err := sqlite.SetupSchema(database); err != nil {
		return err
	}
	namespace, err := sqlite.NewNamespaceConfig("active", "default", false, nil)
	if err != nil {
		return err
	}
	return sqlite.CreateNamespaces(database, namespace)
}
