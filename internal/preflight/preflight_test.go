package preflight

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParametersAreJudgedAsTheTrainerJudgesThem(t *testing.T) {
	text, err := os.ReadFile("testdata/parameter-cases.json")
	require.NoError(t, err)
	var cases struct {
		Accepted, Refused []struct {
			Name, Text, Message string
			Value               any
		}
		Together []struct {
			Objective, Method, Message string
			Ranks                      int
			Given                      map[string]string
		}
	}
	require.NoError(t, json.Unmarshal(text, &cases))
	require.NotEmpty(t, cases.Accepted)
	require.NotEmpty(t, cases.Refused)
	require.NotEmpty(t, cases.Together)
	for _, c := range cases.Together {
		assert.Equal(t, c.Message, strings.Join(Together(c.Given, c.Method, c.Objective, c.Ranks), "\n"))
	}
	for _, c := range cases.Accepted {
		assert.Empty(t, Parameters(map[string]string{c.Name: c.Text}))
		if number, is := c.Value.(float64); is {
			assert.Equal(t, number, pythonFloat(strings.TrimFunc(c.Text, isPythonSpace)), c.Text)
		}
	}
	for _, c := range cases.Refused {
		assert.Contains(t, strings.Join(Parameters(map[string]string{c.Name: c.Text}), ""), c.Message, "%s: %q", c.Name, c.Text)
	}
}

func TestAllProblemsComeAtOnceAndStayShort(t *testing.T) {
	problems := Parameters(map[string]string{"seed": strings.Repeat("語", 2048), strings.Repeat("k", 300_000): "1", "batchSize": "4"})
	assert.Len(t, problems, 2)
	assert.Less(t, len(strings.Join(problems, "")), 1000)
}

func TestOnlyPathsThatLeaveTheVolumeAreRefused(t *testing.T) {
	for _, name := range []string{"my-dataset", "Org/Data set", "a..b/c", "datasets/a.csv", "./a/../b", "/models/runs/a/model", "../../models/a"} {
		assert.NoError(t, DataSetName(name))
		assert.NoError(t, BaseModel(name))
		assert.NoError(t, StartFrom(name))
	}
	for _, name := range []string{"../../etc/a", "/data/a.csv", "/models-old/a", "/models/../tmp", "a/../../../b", "datasets/../../a", "/"} {
		assert.ErrorContains(t, DataSetName(name), `dataSetName "`+name+`" leaves the volume`)
		assert.ErrorContains(t, StartFrom(name), `startFrom "`+name+`" leaves the volume`)
		assert.ErrorContains(t, BaseModel(name), `baseModel "`+name+`" leaves the volume`)
	}
	assert.NoError(t, DataSetName("../exports/a.csv"), "datasets/ is one folder down")
	assert.Error(t, BaseModel("../exports/model"))
}
