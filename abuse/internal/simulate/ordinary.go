package simulate

import (
	"math/rand/v2"
	"slices"
)

// Ordinary makes up n clients that must not be blocked. Awkward ones, such as crawlers and pages
// of dead links, are far more common here than on a real site, so that a model meets enough.
func Ordinary(r *rand.Rand, s *Site, n int) []Client {
	w := newWeb(r, s)
	clients := make([]Client, n)
	for i := range clients {
		a := s.actor(r)
		switch roll := r.IntN(100); {
		case roll < 70:
			w.visit(a)
		case roll < 78:
			w.brokenPage(a)
		case roll < 85:
			w.list(a)
		case roll < 90:
			w.poll(a)
		case roll < 96:
			w.crawl(a)
		default:
			w.office(a)
		}
		clients[i] = a.done()
	}
	return clients
}

// BrokenPages makes up n visitors who each load a page with up to 40 missing items.
func BrokenPages(r *rand.Rand, s *Site, n int) []Client {
	w := newWeb(r, s)
	clients := make([]Client, n)
	for i := range clients {
		a := s.actor(r)
		w.brokenPage(a)
		clients[i] = a.done()
	}
	return clients
}

// web is the links between a site's IDs.
type web struct {
	*Site
	pages [][]int64 // the IDs that each page loads; the first pages are the most visited
	dead  []int64   // absent IDs to which links still lead
}

func newWeb(r *rand.Rand, s *Site) *web {
	w := &web{Site: s}
	for range int(between(r, 5, 200)) {
		w.dead = append(w.dead, s.absent(r))
	}
	for range 300 {
		page := make([]int64, int(between(r, 1, 60)))
		for i := range page {
			page[i] = w.link(r)
		}
		w.pages = append(w.pages, page)
	}
	return w
}

func (w *web) link(r *rand.Rand) int64 {
	switch roll := r.IntN(200); {
	case roll == 0:
		return w.absent(r)
	case roll < 5:
		return w.dead[skewed(r, len(w.dead))]
	case roll < 30:
		return pick(r, w.IDs)
	}
	return pick(r, w.Popular)
}

func skewed(r *rand.Rand, n int) int { return int(between(r, 1, float64(n)+1)) - 1 }

// load asks for a page's items at once or, as they scroll into view, within a minute.
func load(a *actor, ids []int64) {
	gap := between(a.r, 0.05, 60) / float64(len(ids))
	for _, id := range ids {
		a.ask(id)
		a.wait(gap * 2 * a.r.Float64())
	}
}

func (w *web) visit(a *actor) {
	for range int(between(a.r, 1, 4)) {
		w.session(a)
		a.wait(between(a.r, 600, 86400))
	}
}

func (w *web) session(a *actor) {
	single := a.r.IntN(2) == 0
	for range int(between(a.r, 1, 15)) {
		if single {
			a.ask(w.link(a.r))
		} else {
			load(a, w.pages[skewed(a.r, len(w.pages))])
		}
		a.wait(between(a.r, 2, 200))
	}
}

// brokenPage loads items that are gone, and that nobody else asks for, as from an old wish list.
func (w *web) brokenPage(a *actor) {
	r := a.r
	page := make([]int64, 5+r.IntN(36))
	next, adjacent := w.IDs[len(w.IDs)-1]+1+r.Int64N(1e6), r.IntN(3) == 0
	for i := range page {
		if page[i] = next + int64(i); !adjacent {
			page[i] = w.absent(r)
		}
	}
	if r.IntN(2) == 0 {
		for range int(between(r, 1, 60)) {
			page = append(page, w.link(r))
		}
		r.Shuffle(len(page), func(i, j int) { page[i], page[j] = page[j], page[i] })
	}
	if r.IntN(3) == 0 {
		slices.Sort(page)
	}
	if r.IntN(2) == 0 {
		w.session(a)
	}
	for range int(between(r, 1, 3)) {
		load(a, page)
		a.wait(between(r, 2, 200))
	}
	if r.IntN(2) == 0 {
		w.session(a)
	}
}

// list pages through a listing that is sorted by ID.
func (w *web) list(a *actor) {
	count := min(int(between(a.r, 10, 100)), len(w.IDs))
	from := a.r.IntN(len(w.IDs) - count + 1)
	ids := slices.Clone(w.IDs[from : from+count])
	if a.r.IntN(2) == 0 {
		slices.Reverse(ids)
	}
	for page := range slices.Chunk(ids, int(between(a.r, 10, 50))) {
		load(a, page)
		a.wait(between(a.r, 3, 120))
	}
}

// poll is a feed reader or a monitor: the same few IDs, some long gone, like clockwork.
func (w *web) poll(a *actor) {
	ids := make([]int64, int(between(a.r, 1, 20)))
	for i := range ids {
		if ids[i] = w.link(a.r); a.r.IntN(8) == 0 {
			ids[i] = w.absent(a.r)
		}
	}
	every := between(a.r, 1, 3600)
	for range int(between(a.r, 10, 400))/len(ids) + 1 {
		for _, id := range ids {
			a.ask(id)
		}
		a.wait(every)
	}
}

// crawl is a search engine: any page, in no order, and some that are gone.
func (w *web) crawl(a *actor) {
	gap, gone, steady := between(a.r, 0.5, 900), between(a.r, 0.002, 0.08), a.r.IntN(2) == 0
	for range int(between(a.r, 10, 600)) {
		if a.r.Float64() < gone {
			a.ask(w.absent(a.r))
		} else {
			a.ask(pick(a.r, w.IDs))
		}
		if steady {
			a.wait(gap)
		} else {
			a.wait(gap * a.r.ExpFloat64())
		}
	}
}

// office is many visitors behind one address.
func (w *web) office(a *actor) {
	opens, seconds := a.now, between(a.r, 300, 30_000)
	for range int(between(a.r, 3, 30)) {
		a.now = opens
		a.wait(seconds * a.r.Float64())
		w.session(a)
	}
}
