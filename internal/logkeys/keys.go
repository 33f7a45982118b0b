// Package logkeys names one resource's keys in Redis, and lets other scripts consult its change
// log. All the keys share a hash tag, so a script may use any of them on a cluster.
package logkeys

// Keys is the common prefix of a resource's keys.
type Keys string

// For returns the keys of a resource.
func For(prefix, resource string) Keys { return Keys(prefix + ":{" + resource + "}:") }

// Named returns a further key or channel of the resource.
func (k Keys) Named(name string) string { return string(k) + name }

// Meta is the hash that holds the log's version, epoch, tail and members.
func (k Keys) Meta() string { return k.Named("meta") }

// Stream holds the log's entries.
func (k Keys) Stream() string { return k.Named("log") }

// Answers is the key of the cached responses for id. A publish of id deletes it atomically with
// the append, so everything cached in Redis about one ID must live in this one key.
func (k Keys) Answers(epoch, id string) string { return k.AnswersPrefix() + epoch + ":" + id }

// AnswersPrefix is the prefix of every Answers key.
func (k Keys) AnswersPrefix() string { return k.Named("answers:") }

// UnchangedLua defines unchanged(meta, stream, epoch, seq, id). It is true only if the log is
// still in epoch and no entry after seq names id. It is also false if more than 256
// entries or 256 KiB would have to be read.
const UnchangedLua = `
local function unchanged(meta, stream, epoch, seq, id)
  local head = redis.call('HMGET', meta, 'epoch', 'seq')
  if head[1] ~= epoch then return false end
  local entry_count = tonumber(head[2]) - tonumber(seq)
  if entry_count == 0 then return true end
  if entry_count < 0 or entry_count > 256 then return false end
  local bytes_read = 0
  for entry_seq = tonumber(seq) + 1, tonumber(head[2]) do
    local entry_id = string.format('%d-0', entry_seq)
    local entry = redis.call('XRANGE', stream, entry_id, entry_id)[1]
    if not entry then return false end
    local changes = '\n' .. entry[2][6]
    bytes_read = bytes_read + #changes
    if bytes_read > 262144 then return false end
    for _, kind in ipairs({'\n+', '\n-', '\n~'}) do
      if string.find(changes, kind .. id .. '\n', 1, true) then return false end
    end
  end
  return true
end
`
