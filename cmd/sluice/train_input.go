package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/abuse/train"
	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/middleware"
)

// trialFlags is what train and train evaluate share.
type trialFlags struct {
	train.Trial
	config                       *string
	resource, route, idType, bad string
	json                         bool
}

func addTrialFlags(cmd *cobra.Command) *trialFlags {
	t, flags := &trialFlags{config: configFlag(cmd)}, cmd.Flags()
	flags.StringVar(&t.resource, "resource", "", "the `name` of the config's resource, if it has several")
	flags.StringVar(&t.route, "route", "", "the `path` of one item, such as /shops/:id, in place of a config")
	flags.StringVar(&t.idType, "id-type", "int", "with --route: int, uuid or string")
	flags.StringVar(&t.bad, "bad", "", "a `file` of known-bad clients, with an address or range on each line")
	flags.Uint64Var(&t.Seed, "seed", 1, "decides all that is random")
	flags.BoolVar(&t.Tuning, "tuning", false, "report on the training half, to keep the other unseen while trying options")
	flags.BoolVar(&t.json, "json", false, "print the report as JSON")
	cmd.MarkFlagsMutuallyExclusive("route", "config")
	cmd.MarkFlagsMutuallyExclusive("route", "resource")
	return t
}

// read fills in the traffic, if there are logs.
func (t *trialFlags) read(cmd *cobra.Command, logs []string) error {
	given := cmd.Flags().Changed
	if len(logs) == 0 {
		if slices.ContainsFunc([]string{"config", "resource", "route", "id-type", "bad"}, given) {
			return errors.New(`no log is named: give one, or "-" for standard input`)
		}
		return nil
	}
	if given("id-type") && t.route == "" {
		return errors.New("--id-type goes with --route; a config says it under id")
	}
	resource, err := t.findResource()
	if err != nil {
		return err
	}
	if t.Traffic, err = train.ReadLogs(cmd.Context(), resource, logs, cmd.InOrStdin()); err != nil {
		return err
	}
	cmd.PrintErrf("Read %d lines: %d requests to %s by %d clients.\n", t.Traffic.Lines, t.Traffic.Requests(), resource.Route, t.Traffic.Clients())
	if t.Traffic.Unreadable > 0 {
		cmd.PrintErrf("Unreadable lines: %d, the first at %s\n", t.Traffic.Unreadable, t.Traffic.FirstUnreadable)
	}
	if t.Traffic.Cut {
		cmd.PrintErrf("Only the first %d requests are used.\n", train.MaxRequests)
	}
	if t.bad == "" {
		return nil
	}
	list, err := os.Open(t.bad)
	if err != nil {
		return err
	}
	defer func() { _ = list.Close() }()
	listed, err := t.Traffic.MarkBad(list)
	if err != nil {
		return fmt.Errorf("%s: %w", t.bad, err)
	}
	cmd.PrintErrf("%d of the clients are listed as bad.\n", listed)
	return nil
}

func (t *trialFlags) findResource() (middleware.Config, error) {
	if t.route != "" {
		for kind := range middleware.String + 1 {
			if kind.String() == t.idType {
				return middleware.Config{Route: t.route, ID: middleware.IDRule{Kind: kind}}, nil
			}
		}
		return middleware.Config{}, fmt.Errorf("--id-type %q: use int, uuid or string", t.idType)
	}
	file, err := config.LoadOffline(*t.config)
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("there is no %s: name the config with -c, or give --route, such as /shops/:id", *t.config)
	}
	if err != nil {
		return middleware.Config{}, err
	}
	// The config may already name the model that is about to be made.
	for i := range file.Resources {
		file.Resources[i].Abuse = nil
	}
	stacks, _, release, err := gateway.BuildConfigs(context.Background(), file)
	if err != nil {
		return middleware.Config{}, err
	}
	defer release()
	stacks = slices.DeleteFunc(stacks, func(s sluice.Config) bool { return s.Route == "" })
	var names []string
	for _, s := range stacks {
		if s.Name == t.resource || t.resource == "" && len(stacks) == 1 {
			return middleware.Config{Route: s.Route, Query: s.Query, Except: s.Except, ID: s.ID, TrustedProxies: s.TrustedProxies}, nil
		}
		names = append(names, s.Name)
	}
	return middleware.Config{}, fmt.Errorf("%s has the resources %q: name one with --resource", *t.config, names)
}
