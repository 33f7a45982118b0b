package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluice/sluice/internal/accesslog"
)

// logFlags describe the format of the access logs that a command reads.
type logFlags struct {
	format   accesslog.Format
	timeZone string
}

func addLogFlags(cmd *cobra.Command) *logFlags {
	f, flags := new(logFlags), cmd.Flags()
	flags.StringVar(&f.format.Template, "format", "", "the `template` of a text log that is not recognized, as in nginx's log_format")
	flags.StringToStringVar(&f.format.Fields, "field", nil, "the JSON key, column or variable that holds a field, as `field=name`")
	flags.StringVar(&f.timeZone, "time-zone", "", "the `zone` of log times that have none, such as Europe/Paris or Local (default UTC)")
	return f
}

func (f *logFlags) openLogs(cmd *cobra.Command, paths []string) (*accesslog.Reader, error) {
	format := f.format
	if f.timeZone != "" {
		var err error
		if format.Location, err = time.LoadLocation(f.timeZone); err != nil {
			return nil, fmt.Errorf("--time-zone: %w", err)
		}
	}
	return accesslog.Open(paths, cmd.InOrStdin(), format)
}

// showLogProgress draws a bar until stop is called, if out is a terminal.
func showLogProgress(out io.Writer, log *accesslog.Reader) (stop func()) {
	if f, ok := out.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
		return func() {}
	}
	_, total := log.Progress()
	bar := progressbar.NewOptions64(total, progressbar.OptionSetWriter(out), progressbar.OptionSetDescription("reading"),
		progressbar.OptionShowBytes(true), progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-done:
				_ = bar.Clear() // a bar that fails to draw harms nothing
				return
			case <-tick:
				read, _ := log.Progress()
				_ = bar.Set64(read)
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}
