package v1

// Served is the condition of a run that has spec.serveAs.
const Served = "Served"

// Its reasons. docs/reference/gateway.md gives each one's remedy.
const (
	ReasonServing = "Serving"
	ReasonAsleep  = "Asleep"

	ReasonNotSucceeded    = "NotSucceeded"
	ReasonLoading         = "Loading"
	ReasonNoGateway       = "NoGateway"
	ReasonNoBaseModel     = "NoBaseModel"
	ReasonNameTaken       = "NameTaken"
	ReasonRankTooHigh     = "RankTooHigh"
	ReasonFullModel       = "FullModel"
	ReasonNoResult        = "NoResult"
	ReasonAdaptersFixed   = "AdaptersFixed"
	ReasonTooManyAdapters = "TooManyAdapters"
	ReasonAdapterRefused  = "AdapterRefused"
	ReasonModelOff        = "ModelOff"
)
