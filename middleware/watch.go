package middleware

// Watch calls see once at the end of each of the resource's requests, wherever it ended, until
// stop is called. It runs on the request's goroutine and must be quick.
func (r *Resource) Watch(see func(*Visit)) (stop func()) { return r.watchers.Add(&see) }

func (v *Visit) notifyWatchers() {
	for outer := v.outer; outer != nil; outer = outer.outer {
		if outer.res.Same(v.res) {
			return // that visit will report it
		}
	}
	for _, see := range v.res.watchers.All() {
		(*see)(v)
	}
}
