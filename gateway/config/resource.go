package config

import (
	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/gateway/internal/proxy"
	"github.com/sluice/sluice/middleware"
)

// Resource is one item of resources: the library's config, and the keys that only the gateway has.
type Resource struct {
	sluice.Config `key:",inline"`

	ID         ID            `key:"id" doc:"What a valid ID is. Default: a positive integer."`
	Known      *Known        `key:"known" doc:"The source of the IDs that exist, for the gate. Default: no gate."`
	Upstream   URLs          `key:"upstream" doc:"This resource's API, as one URL or a list. Default: that of the resource around it, or the top-level one."`
	AbsentWhen *proxy.Absent `key:"absent_when" doc:"Recognizes a not-found that has another status. Every key given must hold."`
	Reject     []Reject      `key:"reject" doc:"Bodies to send in place of the problem documents."`
}

// ID is a resource's id section.
type ID struct {
	middleware.IDRule `key:",inline"`
	Shadow            bool `key:"shadow" doc:"Counts invalid IDs, and lets them pass."`
}

// Known is a resource's known section: a source of IDs, and the gate's options.
type Known struct {
	File     string            `key:"file" doc:"A file with one ID a line, or a CSV. Reloaded when it changes."`
	URL      string            `key:"url" doc:"The same, fetched with GET."`
	SQL      string            `key:"sql" doc:"A postgres://, mysql:// or sqlite: URL."`
	Table    string            `key:"table" doc:"With sql: the table or view, as name or schema.name."`
	Column   string            `key:"column" doc:"With sql: the ID's column, default id. For a CSV: its header, or its number from 1."`
	Columns  map[string]string `key:"columns" doc:"With sql: the column of each route parameter in a composite key, such as {org: org_id, id: number}."`
	Where    string            `key:"where" doc:"With sql: a condition, such as deleted_at IS NULL. It runs as written."`
	FeedMode string            `key:"feed" enum:"auto required off" doc:"With sql: whether to use a change feed: auto (where the database is ready), required or off. Default auto."`
	Headers  map[string]string `key:"headers" doc:"With url: request headers, as name: value."`

	bloomgate.Config `key:",inline"`
}

// Reject is one item of a resource's reject.
type Reject struct {
	Status      int    `key:"status" required:"yes" doc:"The rejections to replace: 400, 403, 404, 429 or 503."`
	ContentType string `key:"content_type" doc:"Default application/json."`
	Body        string `key:"body" doc:"The whole body. Default: empty."`
}
