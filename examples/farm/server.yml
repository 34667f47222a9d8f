# BuildGrid for omni-pack. `farm.sh` fills in the words between `@` signs.
server:
  - !channel { address: "@ADDRESS@", insecure-mode: true }
authorization: { method: none }
monitoring: { enabled: false }
# Each action on the server, and each worker, holds a thread.
thread-pool-size: 400
connections:
  - !sql-connection &database
    connection-string: "@DATABASE@"
    pool-size: 20
storages:
  - !disk-storage &blobs { path: "@DIR@/blobs" }
caches:
  - !lru-action-cache &results
    storage: *blobs
    max-cached-refs: 1000000
    allow-updates: true
    cache-failed-actions: false
schedulers:
  - !sql-scheduler &scheduler
    sql: *database
    storage: *blobs
    action-cache: *results
    # A worker that is silent for this many seconds is dead, and its actions go to others.
    bot-session-keepalive-timeout: 30
    property-set: !dynamic-property-set
      match-property-keys: [role, cann, soc, npu]
      wildcard-property-keys: []
instances:
  - name: ""
    services:
      - !action-cache { cache: *results }
      - !execution { scheduler: *scheduler }
      - !cas { storage: *blobs }
      - !bytestream { storage: *blobs }
