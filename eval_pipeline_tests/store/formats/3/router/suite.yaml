{
 "checks": {
  "verdict": {
   "type": "label",
   "expected": "label"
  }
 },
 "cases": {
  "file": "labels.csv",
  "input": [
   "text"
  ]
 },
 "variants": {
  "router": {
   "type": "anthropic",
   "model": "claude-haiku-4-5",
   "system": "Send the ticket to billing or shipping.",
   "max_tokens": 20
  }
 }
}