package accesslog

// This file describes every built-in log format. Text logs are templates; JSON logs and logs with
// a header row need only names for their fields.

// field is something that a log can record about a request.
type field uint8

const (
	fieldNone field = iota
	fieldTime
	fieldDate // the date, where fieldTime has only the time of day
	fieldClient
	fieldClientAndPort // an address and a port, with no brackets around IPv6
	fieldUser
	fieldRequest // the request line: method, target and protocol
	fieldMethod
	fieldPath
	fieldQuery
	fieldStatus
	fieldHost
	fieldReferer
	fieldUserAgent
	fieldForwarded
	fieldLayer
	fieldReason
	fieldMessage // a whole log line, wrapped by a log collector
	fieldCount
)

// fieldSpec names a field.
type fieldSpec struct {
	// name is the key in Format.Fields.
	name string
	// aliases are the template variables, JSON keys and column headers that hold the field. If a line
	// has several, the first in this list is used. A dot descends into a JSON object. Letter case,
	// spaces, dashes and underscores are ignored.
	aliases string
}

var fieldSpecs = [fieldCount]fieldSpec{
	fieldTime:          {"time", "StartUTC start_time time_iso8601 time_local msec timestamp @timestamp ts datetime time"},
	fieldDate:          {"date", "date"},
	fieldClient:        {"client", "request.client_ip request.remote_ip ClientHost remote_addr remote_ip remote_address client_ip client_address c-ip downstream_remote_address ip ip_address client"},
	fieldClientAndPort: {"client_and_port", "client_and_port"},
	fieldUser:          {"user", "user remote_user ClientUsername cs-username user_id username"},
	fieldRequest:       {"request", "request_line request"},
	fieldMethod:        {"method", "request.method request_method http_method cs-method method verb"},
	fieldPath:          {"path", "request.uri request_uri request_path cs-uri cs-uri-stem path uri url"},
	fieldQuery:         {"query", "query_string args cs-uri-query query"},
	fieldStatus:        {"status", "DownstreamStatus status_code response_code response_status http_status sc-status status response"},
	fieldHost:          {"host", "request.host request_host http_host authority x-host-header cs(Host) cs-host vhost host"},
	fieldReferer:       {"referer", "request.headers.Referer request_Referer http_referer http_referrer cs(Referer) referer referrer"},
	fieldUserAgent:     {"user_agent", "request.headers.User-Agent request_User-Agent http_user_agent cs(User-Agent) user_agent agent"},
	fieldForwarded:     {"forwarded_for", "request.headers.X-Forwarded-For request_X-Forwarded-For http_x_forwarded_for x_forwarded_for forwarded_for"},
	fieldLayer:         {"layer", "layer"},
	fieldReason:        {"reason", "reason"},
	fieldMessage:       {"message", "log message"},
}

const (
	commonRequest  = ` [$time] "$request" $status`
	combinedFields = ` $_... "$referer" "$user_agent" "$forwarded_for"`
	envoyRequest   = `[$time] "$request" $status $flags`
	envoyHeaders   = ` $received $sent $duration $upstream_time "$forwarded_for" "$user_agent" "$request_id" "$host"`
)

// textFormats are tried in order. See Format.Template for the syntax.
var textFormats = []textFormat{
	newTextFormat("common or combined", `$client - $user...`+commonRequest, combinedFields),
	newTextFormat("common or combined with a virtual host", `$host $client - $user...`+commonRequest, combinedFields),
	newTextFormat("common or combined", `$client $identity $user`+commonRequest, combinedFields),
	newTextFormat("gin", `[GIN] $time | $status | $latency | $client | $method "$path"`, ""),
	newTextFormat("Envoy", envoyRequest+envoyHeaders, ""),
	newTextFormat("Istio", envoyRequest+` $details $termination "$failure"`+envoyHeaders+` "$upstream" $cluster $_ $_ $client`, ""),
	newTextFormat("HAProxy", `$client_and_port [$time] $frontend $server $timers $status $_... "$request"`, ""),
	newTextFormat("AWS Application Load Balancer", `$type $time $balancer $client_and_port $target $_ $_ $_ $status $target_status $received $sent "$request" "$user_agent"`, ""),
}

// envelopeFormats are the prefixes that log collectors add to a line of any other format.
var envelopeFormats = []textFormat{
	newTextFormat("Kubernetes", `$_ stdout F $message`, ""),
	newTextFormat("Kubernetes", `$_ stderr F $message`, ""),
	newTextFormat("kubectl logs --prefix", `[pod/$_] $message`, ""),
	newTextFormat("Docker Compose", `$service | $message`, ""),
	newTextFormat("syslog", `$month $day $clock $hostname $program: $message`, ""),
	newTextFormat("syslog", `$_ $hostname $program: $message`, ""),
	newTextFormat("docker logs --timestamps", `$time $message`, ""),
}
