package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/internal/pool"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/rules"
)

// otherPaths is the resource under which requests outside every route are counted.
const otherPaths = "other"

// plan is what a config file asks of the library. It has no Redis, listener, users or state on
// disk, and making one opens no connection.
type plan struct {
	// Stacks has a config for each resource, in the file's order, and last the one for all other paths.
	Stacks []sluice.Config
	Rules  []rules.Rule

	file    *config.File
	entries []entry // parallel to Stacks
	files   contents
	holder  *pool.Holder
}

// entry is the part of the file from which a stack is built.
type entry struct {
	config.Resource
	key         string // such as "resources[2]"; empty for the other paths
	description *middleware.Resource
}

// BuildConfigs checks file and returns what it asks of the library, for a program that serves nothing,
// such as a replay. The configs have no Redis, JWT verifier or state directory, and the last is for
// all other paths. A SQL source needs its driver imported: "pgx", "mysql" or "sqlite". Call release to
// close the databases.
func BuildConfigs(ctx context.Context, file *config.File) (configs []sluice.Config, fileRules []rules.Rule, release func(), err error) {
	p, err := newPlan(file, new(pool.Pool))
	if err != nil {
		return nil, nil, nil, err
	}
	if err := p.validate(ctx); err != nil {
		p.Close()
		return nil, nil, nil, err
	}
	return p.Stacks, p.Rules, p.Close, nil
}

func newPlan(file *config.File, values *pool.Pool) (*plan, error) {
	p := &plan{file: file, holder: values.NewHolder(), files: make(contents)}
	if file.Path != "" {
		p.files.note(file.Path, file.Text)
	}
	for i, r := range file.Resources {
		e := entry{Resource: r, key: fmt.Sprintf("resources[%d]", i)}
		if r.Route == "" {
			return nil, file.At(e.key+".route", errors.New("it is missing; give the path of one item, such as /shops/:id"))
		}
		p.entries = append(p.entries, e)
	}
	p.entries = append(p.entries, entry{Resource: config.Resource{Name: otherPaths, Fallback: true, Shed: file.Shed}})
	var errs []error
	for i := range p.entries {
		cfg, err := p.buildConfig(&p.entries[i])
		p.Stacks, errs = append(p.Stacks, cfg), append(errs, err)
	}
	if err := cmp.Or(cmp.Or(errs...), p.readRules()); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close releases the plan's databases.
func (p *plan) Close() { p.holder.Release() }

// at returns the whole key of one of the entry's own.
func (e entry) at(key string) string {
	if e.key == "" || key == "" {
		return e.key + key
	}
	return e.key + "." + key
}

func (p *plan) readRules() error {
	idRules := make(map[string]*middleware.IDRule, len(p.Stacks))
	for _, stack := range p.Stacks {
		if idRules[stack.Name] = nil; len(stack.KeyParams) > 0 {
			idRules[stack.Name] = &middleware.IDRule{Kind: middleware.String, IgnoreCase: true} // such as "acme/7"
		} else if stack.Route != "" {
			idRules[stack.Name] = &stack.ID
		}
	}
	p.Rules = make([]rules.Rule, len(p.file.Rules))
	for i, text := range p.file.Rules {
		rule := &p.Rules[i]
		err := json.Unmarshal(text, rule)
		if err == nil {
			err = rule.Check()
		}
		if err == nil {
			err = rule.CheckResources(idRules)
		}
		if err != nil {
			return p.file.At(fmt.Sprintf("rules[%d]", i), err)
		}
	}
	return nil
}

// readFile returns the file that key names, and has it watched.
func (p *plan) readFile(key, path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	path = p.file.Resolve(path)
	content, err := os.ReadFile(path)
	if err == nil && len(content) == 0 {
		err = fmt.Errorf("%s is empty", path)
	}
	p.files.note(path, content)
	return content, p.file.At(key, err)
}
