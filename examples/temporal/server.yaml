# All four services in one process, on SQLite and on loopback only.
persistence:
  defaultStore: sqlite
  visibilityStore: sqlite
  numHistoryShards: 1
  datastores:
    sqlite:
      sql:
        pluginName: sqlite
        databaseName: temporal.db
        connectAddr: localhost
        connectProtocol: tcp
        connectAttributes: { mode: rwc }
global:
  membership: { broadcastAddress: 127.0.0.1, maxJoinDuration: 30s }
services:
  frontend:
    rpc: { grpcPort: 7233, membershipPort: 6933, bindOnLocalHost: true }
  history:
    rpc: { grpcPort: 7234, membershipPort: 6934, bindOnLocalHost: true }
  matching:
    rpc: { grpcPort: 7235, membershipPort: 6935, bindOnLocalHost: true }
  worker:
    rpc: { grpcPort: 7239, membershipPort: 6939, bindOnLocalHost: true }
clusterMetadata:
  failoverVersionIncrement: 10
  masterClusterName: active
  currentClusterName: active
  clusterInformation:
    active: { enabled: true, initialFailoverVersion: 1, rpcAddress: "127.0.0.1:7233" }
