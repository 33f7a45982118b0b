vcl 4.1;

import vsthrottle;

backend origin { .host = "{{.Upstream}}"; }

sub vcl_recv {
    if (req.url !~ "^/shops/") {
        return (pass);
    }
    if (req.url !~ "^/shops/{{if .UUID}}[0-9a-fA-F-]{36}{{else}}0*[1-9][0-9]{0,18}{{end}}(/|$)") {
        return (synth(400));
    }
    # Varnish has appended the peer's address to the client's.
    if (vsthrottle.is_denied(req.http.X-Forwarded-For, {{.Rate}}, 1s)) {
        return (synth(429));
    }
}

sub vcl_synth {
    return (deliver); # with no HTML page
}

sub vcl_backend_response {
    set beresp.do_stream = false;
    set beresp.ttl = 30m;
    if (beresp.status == 404) {
        set beresp.ttl = 2m;
    }
    if (beresp.http.Cache-Control ~ "no-store") {
        return (pass(2m));
    }
}
