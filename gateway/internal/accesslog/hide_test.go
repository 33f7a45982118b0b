package accesslog

import "testing"

func TestCredentialsAreHidden(t *testing.T) {
	p := Parameters{Keep: []string{"", "code"}, Hide: []string{"k"}}
	for target, want := range map[string]string{
		"/a?author=x&keyword=y&code=7&token": "/a?author=x&keyword=y&code=7&token",
		"/a?apiKey=1&X-Amz-Signature=2&k=3":  "/a?apiKey=REDACTED&X-Amz-Signature=REDACTED&k=REDACTED",
		"/a?%74oken=1&t=eyJhbGci&%zz=eyJa":   "/a?%74oken=REDACTED&t=REDACTED&%zz=REDACTED",
	} {
		if got := p.hide(target); got != want {
			t.Errorf("%s became %s", target, got)
		}
	}
}
