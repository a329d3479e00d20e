# A spreadsheet with columns of its own. `columns` says what each one holds; the empty row is skipped.
apiVersion: v1
kind: ConfigMap
metadata:
  name: helpdesk-export
data:
  export.csv: |
    Ticket ID;Body;Assigned to;Rating
    101;I was billed twice in May.;billing;5
    102;The export button does nothing.;technical;4
    103;I can't sign in since Monday.;account;3
    104;My parcel has not come.;shipping;5
    105;Please send last year's invoices.;billing;4
    106;The app closes when I open a photo.;technical;3
    107;;;
---
apiVersion: myorg.example.com/v1
kind: ModelTuning
metadata:
  name: own-data
spec:
  baseModel: HuggingFaceTB/SmolLM2-135M-Instruct
  dataSetName: helpdesk-export
  parameters:
    columns: prompt=Body, completion=Assigned to, ignore=Rating
    learningRate: "0.001"
