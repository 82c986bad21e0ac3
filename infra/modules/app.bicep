param name string
param location string
param identityName string
param insightsName string
param packageUrl string
param storageName string
param queueName string
param cosmosEndpoint string
param databaseName string
param searchEndpoint string
param chunksIndex string
param documentsIndex string
param repairMode string
param reconcileSchedule string
param sweepSchedule string
param environmentName string
param corsOrigins string[]
@secure()
param adminApiKey string
@secure()
param extraSettings object
param maximumInstanceCount int

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' existing = {
  name: identityName
}

resource insights 'Microsoft.Insights/components@2020-02-02' existing = {
  name: insightsName
}

// Flex Consumption refuses FUNCTIONS_WORKER_RUNTIME. Sampling is off because it could drop the one
// line a day that two of the alerts read.
var settings = {
  // Settings: begin
  APPLICATIONINSIGHTS_CONNECTION_STRING: insights.properties.ConnectionString
  APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'Authorization=AAD;ClientId=${identity.properties.clientId}'
  AzureFunctionsJobHost__logging__applicationInsights__samplingSettings__isEnabled: 'false'
  AzureWebJobsStorage__accountName: storageName
  AzureWebJobsStorage__credential: 'managedidentity'
  AzureWebJobsStorage__clientId: identity.properties.clientId
  AZURE_CLIENT_ID: identity.properties.clientId
  COSMOS_ENDPOINT: cosmosEndpoint
  COSMOS_NOSQL_DATABASE: databaseName
  SEARCH_ENDPOINT: searchEndpoint
  SEARCH_INDEX: chunksIndex
  SEARCH_INDEX_DOCUMENTS: documentsIndex
  CHUNK_RESTAMP_QUEUE: queueName
  RECONCILE_SCHEDULE: reconcileSchedule
  SWEEP_SCHEDULE: sweepSchedule
  RESTAMP_REPAIR: repairMode
  ENVIRONMENT: environmentName
  CORS_ORIGIN: join(corsOrigins, ',')
  ADMIN_API_KEY: adminApiKey
  // Settings: end
}

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: name
  location: location
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

resource app 'Microsoft.Web/sites@2023-12-01' = {
  name: name
  location: location
  kind: 'functionapp,linux'
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: { '${identity.id}': {} }
  }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    keyVaultReferenceIdentity: identity.id
    siteConfig: {
      minTlsVersion: '1.2'
      appSettings: map(items(union(extraSettings, settings)), item => { name: item.key, value: item.value })
    }
    functionAppConfig: {
      runtime: { name: 'custom', version: '1.0' }
      scaleAndConcurrency: { instanceMemoryMB: 2048, maximumInstanceCount: maximumInstanceCount }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: packageUrl
          authentication: { type: 'UserAssignedIdentity', userAssignedIdentityResourceId: identity.id }
        }
      }
    }
  }
}

output hostName string = app.properties.defaultHostName
