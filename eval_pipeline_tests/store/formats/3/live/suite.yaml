{
 "follow": "traces",
 "checks": {
  "helps": {
   "type": "expect",
   "that": "output != 'No.'"
  }
 }
}