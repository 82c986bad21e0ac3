param name string
param location string
param insightsId string
param emails string[]

// A line starts with a timestamp, a level and its span, so the queries look anywhere in it.
// Each rule fires when its query returns a row.
var rules = [
  {
    name: 'drift'
    description: 'The reconcile found drift or flagged documents, or failed. Run restamp status.'
    severity: 2
    every: 'PT1H'
    window: 'P1D'
    query: '''
traces
| where message contains "[reconcile] projects"
| extend drift = tolong(extract(@"drift=(\d+)", 1, message))
| extend pending = tolong(extract(@"parentFieldsPending=(\d+)", 1, message))
| where drift > 0 or pending > 0
'''
  }
  {
    name: 'poison'
    description: 'A re-stamp message could not be served. Run restamp doctor.'
    severity: 2
    every: 'PT15M'
    window: 'PT1H'
    // Timers log a failed invocation too. The last text is the host's, as it moves a message.
    query: '''
traces
| where message contains "[chunk restamp] job failed"
    or (message contains "the invocation failed" and message contains 'function="restamp-chunks"')
    or message startswith "Message has reached MaxDequeueCount"
'''
  }
  {
    name: 'reconcile-silent'
    description: 'No reconcile has reported for 26 hours. See that the app and its timers run.'
    severity: 1
    every: 'PT1H'
    // The window is one of a few fixed lengths, and the query narrows it.
    window: 'P2D'
    query: '''
traces
| where timestamp > ago(26h) and message contains "[reconcile] projects"
| summarize reports = count()
| where reports == 0
'''
  }
]

resource recipients 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: name
  location: 'global'
  properties: {
    enabled: true
    groupShortName: take(name, 12)
    emailReceivers: [
      for (email, i) in emails: { name: 'email-${i}', emailAddress: email, useCommonAlertSchema: true }
    ]
  }
}

resource alerts 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for rule in rules: {
    name: '${name}-${rule.name}'
    location: location
    kind: 'LogAlert'
    properties: {
      enabled: true
      description: rule.description
      severity: rule.severity
      scopes: [insightsId]
      evaluationFrequency: rule.every
      windowSize: rule.window
      criteria: {
        allOf: [
          {
            query: rule.query
            timeAggregation: 'Count'
            operator: 'GreaterThan'
            threshold: 0
            failingPeriods: { numberOfEvaluationPeriods: 1, minFailingPeriodsToAlert: 1 }
          }
        ]
      }
      autoMitigate: true
      actions: { actionGroups: [recipients.id] }
    }
  }
]
