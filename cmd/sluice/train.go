package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/abuse/train"
)

func trainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "train -o MODEL [LOG...]",
		Short: "Fit the abuse detector to access logs",
		Long: `Fit a model to half of the logs' clients and to simulated attacks, write it, and report on the
other half. "-" reads standard input. With no log, all the traffic is simulated.`,
		Example: `  sluice train -o model.json --route /shops/:id access.log access.log.1.gz
  sluice train -o model.json -c sluice.yaml --bad scanners.txt access.log
  sluice model shops --load model.json`,
		Args: cobra.ArbitraryArgs,
	}
	trial := addTrialFlags(cmd)
	var cfg train.Config
	out := cmd.Flags().StringP("out", "o", "", "write the model to this `file`")
	cmd.Flags().StringVar(&cfg.Name, "name", "", "a name to store in the model")
	cmd.Flags().Float64Var(&cfg.FalseRate, "false-rate", train.DefaultFalseRate, "the `share` of ordinary training clients that the model may flag")
	_ = cmd.MarkFlagRequired("out") // the flag exists
	cmd.RunE = func(cmd *cobra.Command, logs []string) (err error) {
		if cfg.FalseRate == 0 {
			return errors.New("--false-rate must be above 0; a tiny share, such as 1e-9, flags no training client")
		}
		if err := checkModelPath(*out); err != nil {
			return err
		}
		if err := trial.read(cmd, logs); err != nil {
			return err
		}
		cfg.Traffic, cfg.Seed = trial.Traffic, trial.Seed
		if trial.Model, err = train.Fit(cmd.Context(), cfg); err != nil {
			return err
		}
		if err := os.WriteFile(*out, trial.Model, 0o644); err != nil {
			return err
		}
		cmd.PrintErrf("Wrote %s.\n", *out)
		return trial.report(cmd)
	}
	cmd.AddCommand(evaluateCommand())
	return cmd
}

// checkModelPath keeps "train -o *.log" from writing over the first log.
func checkModelPath(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	var head struct {
		Format int `json:"sluice_model"`
	}
	if info, err := file.Stat(); err == nil && info.Size() == 0 {
		return nil
	}
	if json.NewDecoder(file).Decode(&head) != nil || head.Format == 0 {
		return fmt.Errorf("-o %s exists and is not a model: name another file", path)
	}
	return nil
}

func evaluateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "evaluate [LOG...]",
		Short: "Report on a model without fitting one",
		Long: `Mix simulated attacks into the logs, and compare a model with the miss budget and with a leaky
bucket. With no log, all the traffic is simulated.`,
		Example: "  sluice train evaluate --route /shops/:id access.log",
	}
	trial := addTrialFlags(cmd)
	path := cmd.Flags().String("model", "", "the model `file` (default: the built-in model)")
	cmd.RunE = func(cmd *cobra.Command, logs []string) (err error) {
		if *path != "" {
			if trial.Model, err = os.ReadFile(*path); err != nil {
				return err
			}
			if len(trial.Model) == 0 {
				return fmt.Errorf("--model %s is empty", *path)
			}
		}
		if err := trial.read(cmd, logs); err != nil {
			return err
		}
		return trial.report(cmd)
	}
	return cmd
}

func (t *trialFlags) report(cmd *cobra.Command) error {
	report, err := train.Evaluate(cmd.Context(), t.Trial)
	if err != nil {
		return err
	}
	if t.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), report)
	return err
}
