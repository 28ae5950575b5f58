package sge

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	configurations = "#node1.cell.test:\ngid_range   20100-20199\nprolog  root@/a \\\n      $host x:\n\n\n#node2:\n\n#global:\nload_sensor none\n"
	univaComplexes = "#name shortcut type relop requestable consumable default urgency aapre affinity\n#---\n" +
		"slots  s  INT <= YES YES 1 1000 YES 0.500000\n# a comment\n"
	jobXML = `<detailed_job_info><JB_job_number>3</JB_job_number><JB_hard_resource_list>
<qstat_l_requests><CE_name>gpu</CE_name><CE_stringval>2</CE_stringval><CE_doubleval>2.000000</CE_doubleval><CE_consumable>1</CE_consumable></qstat_l_requests>
<qstat_l_requests><CE_name>gpu_model</CE_name><CE_stringval>a*&amp;!a10` + "\x01\xff" + `</CE_stringval></qstat_l_requests>
</JB_hard_resource_list><VA_value>` + "\x01\xff%lt;&"
	hostXML = `<qhost><host name='n1'><hostvalue name='load_avg'>0.1</hostvalue><resourcevalue name='arch' dominance='hl'>x</resourcevalue>
<resourcevalue name='gpu' dominance='hc'>2.000000</resourcevalue><queue name='q'><queuevalue qname='q' name='state_string'>au</queuevalue></queue></host></qhost>`
)

func TestParseConfigurations(t *testing.T) {
	require.Equal(t, map[string]Object{
		"node1.cell.test": {{"gid_range", "20100-20199"}, {"prolog", "root@/a $host x:"}},
		"node2":           nil,
		"global":          {{"load_sensor", "none"}},
	}, ParseConfigurations(configurations))
}

func TestParseStart(t *testing.T) {
	for text, want := range map[string]time.Time{
		"0": time.Unix(0, 0), "1800000001": time.Unix(1800000001, 0), "1799999999000000": time.Unix(1799999999, 0),
		"2035-01-01T00:00:00.000000": time.Date(2035, 1, 1, 0, 0, 0, 0, time.Local),
	} {
		require.Equal(t, want, ParseStart("<JB_execution_time>"+text+"</JB_execution_time>"), text)
	}
}

func TestOtherForksColumnsAreKept(t *testing.T) {
	c, err := ParseComplexes(univaComplexes)
	require.NoError(t, err)
	c.Rows = c.Rows.With("gpu", c.Complete(strings.Fields("gpu gpu INT <= YES JOB 0 0")))
	require.Equal(t, `#name shortcut type relop requestable consumable default urgency aapre affinity
slots s INT <= YES YES 1 1000 YES 0.500000
gpu gpu INT <= YES JOB 0 0 NO 0.000000
`, c.String())

	// Written back, an empty list would delete every complex.
	_, err = ParseComplexes("")
	require.Error(t, err)
}

func TestParseHardRequests(t *testing.T) {
	got, err := ParseHardRequests(jobXML)
	require.NoError(t, err)
	require.Equal(t, []Resource{{Name: "gpu", Text: "2", Number: 2, Consumable: perSlot}, {Name: "gpu_model", Text: "a*&!a10??"}}, got)
	_, err = ParseHardRequests("<unknown_jobs><ST_name>99</ST_name></unknown_jobs>")
	require.Error(t, err, "an unknown job is not a CPU job")
}

func TestParseHostStatus(t *testing.T) {
	got, err := ParseHostStatus(hostXML)
	require.NoError(t, err)
	require.Equal(t, []HostStatus{{"n1", Object{{"arch", "x"}, {"gpu", "2.000000"}}, true, []string{"gpu"}, nil, []string{"arch"}, []Queue{{Name: "q", State: "au"}}}}, got)
}

func TestPatterns(t *testing.T) {
	for pattern, want := range map[string]string{
		"a10": "a10", "*a10*": "a10 a100", "A10": "", "?100": "a100 h100", "[!a]100": "h100", "t4 | h100": "h100 t4",
		"!a*": "h100 t4", "*100&!h*|t4": "a100 t4", "!(a*|t4)": "h100", "[a|t]*": "a10 a100 t4",
	} {
		matches, err := ParsePattern(pattern)
		require.NoError(t, err)
		var got []string
		for _, model := range []string{"a10", "a100", "h100", "t4"} {
			if matches(model) {
				got = append(got, model)
			}
		}
		require.Equal(t, want, strings.Join(got, " "), pattern)
	}
	for _, pattern := range []string{"", "a|", "(a", "a)", "a b", "[a", strings.Repeat("(", 1<<20)} {
		_, err := ParsePattern(pattern)
		require.Error(t, err)
	}
}

func FuzzPattern(f *testing.F) {
	f.Add("*100&!(h*|[!t]4)", "a100")
	f.Fuzz(func(t *testing.T, pattern, value string) {
		if matches, err := ParsePattern(pattern); err == nil && len(pattern) < maxPatternLength-3 {
			opposite, err := ParsePattern("!(" + pattern + ")")
			require.NoError(t, err)
			require.NotEqual(t, matches(value), opposite(value))
		}
	})
}

func FuzzQconf(f *testing.F) {
	f.Add(configurations)
	f.Add(univaComplexes)
	f.Add("qname q\nprolog NONE,[h=a b,c],[@g=d]\ncomplex_values a=1,b")
	f.Fuzz(func(t *testing.T, text string) {
		ParseConfigurations(text)
		for _, o := range ParseObjects(text, "qname") {
			require.Equal(t, "qname", o[0].Name)
			ParseOverrides(o.Get("prolog"))
			ParseList(o.Get("complex_values"), ",")
		}
		if c, err := ParseComplexes(text); err == nil {
			again, err := ParseComplexes(c.String())
			require.NoError(t, err)
			require.Equal(t, c, again)
		}
	})
}

func FuzzXML(f *testing.F) {
	f.Add(jobXML)
	f.Add(hostXML)
	f.Fuzz(func(t *testing.T, text string) {
		// Nothing that follows a job's requests, which is where its owner's text is, can change them.
		want, _ := ParseHardRequests(jobXML)
		got, err := ParseHardRequests(jobXML + text)
		require.NoError(t, err)
		require.Equal(t, want, got)
		_, _ = ParseHardRequests(text)
		_, _ = ParseHostStatus(text)
	})
}
