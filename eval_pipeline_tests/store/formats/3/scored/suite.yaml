{
 "cases": {
  "file": "labels.csv",
  "input": [
   "text"
  ]
 },
 "variants": {
  "logged": {
   "type": "recorded",
   "file": "log.jsonl"
  }
 },
 "checks": {
  "reward": {
   "type": "recorded_score",
   "score": "reward"
  }
 }
}