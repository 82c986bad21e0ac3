metadata description = 'restamp on Flex Consumption, with new accounts or attached to existing ones.'

@description('Starts every resource name. Lower-case letters, digits and single hyphens.')
@minLength(3)
@maxLength(16)
param name string = 'restamp'

@description('A region that offers Flex Consumption.')
param location string = resourceGroup().location

@description('With report, the timers and the sync change nothing. A move-over starts that way.')
param repairMode 'live' | 'report'

@description('The key that may call every route.')
@secure()
@minLength(32)
param adminApiKey string

@description('Object id of the user, group or service principal that runs the command line.')
param operatorPrincipalId string = ''

@description('Who is told when an alert fires.')
param alertEmails string[] = []

@description('Resource id of a Cosmos DB account to attach to. Empty creates one.')
param existingCosmosId string = ''

@description('Resource id of a storage account to attach to. Empty creates one.')
param existingStorageId string = ''

@description('Resource id of a search service to attach to. Empty creates one.')
param existingSearchId string = ''

@description('The Cosmos database. In an existing account it must be there already.')
param databaseName string = 'demi'

@description('No other app may read this queue.')
param queueName string = '${name}-chunks'

@description('The search index of chunks.')
param chunksIndex string = 'chunks'

@description('The search index of documents.')
param documentsIndex string = 'documents'

@description('The tier of a new search service.')
param searchSku 'basic' | 'standard' | 'standard2' | 'standard3' = 'basic'

@description('Six cron fields, in UTC. The silence alert expects at least one run a day.')
@minLength(11)
param reconcileSchedule string = '0 0 10 * * *'

@description('Six cron fields, in UTC.')
@minLength(11)
param sweepSchedule string = '0 * * * * *'

@description('Part of every stored API key. Outside dev and local, a token issuer needs DEMI_ALLOWED_CLIENTS.')
param environmentName string = 'prod'

@description('Origins whose pages may call the API.')
param corsOrigins string[] = []

@description('More app settings, such as the token issuer. They cannot replace those set here.')
@secure()
param extraSettings object = {}

@description('How far the app may scale out.')
@minValue(1)
@maxValue(1000)
param maximumInstanceCount int = 40

// The host takes its id from the app name's first 32 characters, and must not share it with
// another app on the same storage account. This is at most 30.
var suffix = uniqueString(resourceGroup().id, name)
var uniqueName = '${name}-${suffix}'
var newStorageName = '${take(replace(name, '-', ''), 11)}${suffix}'

func locate(id string) { subscription: string, group: string, name: string } => {
  subscription: split(id, '/')[2]
  group: split(id, '/')[4]
  name: split(id, '/')[8]
}

var cosmosAt = locate(empty(existingCosmosId)
  ? resourceId('Microsoft.DocumentDB/databaseAccounts', uniqueName)
  : existingCosmosId)
var storageAt = locate(empty(existingStorageId)
  ? resourceId('Microsoft.Storage/storageAccounts', newStorageName)
  : existingStorageId)
var searchAt = locate(empty(existingSearchId)
  ? resourceId('Microsoft.Search/searchServices', uniqueName)
  : existingSearchId)

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: name
  location: location
}

// Naming the type lets a role be assigned before the directory has heard of a new identity.
var service = { id: identity.properties.principalId, type: 'ServicePrincipal' }
var operators = empty(operatorPrincipalId) ? [] : [{ id: operatorPrincipalId }]

module accounts 'modules/accounts.bicep' = {
  name: '${uniqueName}-accounts'
  params: {
    location: location
    cosmosName: cosmosAt.name
    storageName: storageAt.name
    searchName: searchAt.name
    create: {
      cosmos: empty(existingCosmosId)
      storage: empty(existingStorageId)
      search: empty(existingSearchId)
    }
    databaseName: databaseName
    searchSku: searchSku
  }
}

module cosmos 'modules/cosmos.bicep' = {
  name: '${uniqueName}-cosmos'
  scope: resourceGroup(cosmosAt.subscription, cosmosAt.group)
  dependsOn: [accounts]
  params: {
    accountName: cosmosAt.name
    databaseName: databaseName
    isAttached: !empty(existingCosmosId)
    service: service
    operators: operators
  }
}

module storage 'modules/storage.bicep' = {
  name: '${uniqueName}-storage'
  scope: resourceGroup(storageAt.subscription, storageAt.group)
  dependsOn: [accounts]
  params: {
    accountName: storageAt.name
    queueName: queueName
    packageContainerName: '${uniqueName}-package'
    service: service
    operators: operators
  }
}

module search 'modules/search.bicep' = {
  name: '${uniqueName}-search'
  scope: resourceGroup(searchAt.subscription, searchAt.group)
  dependsOn: [accounts]
  params: {
    serviceName: searchAt.name
    service: service
    operators: operators
  }
}

module logs 'modules/logs.bicep' = {
  name: '${uniqueName}-logs'
  params: {
    name: name
    location: location
    service: service
  }
}

module alerts 'modules/alerts.bicep' = {
  name: '${uniqueName}-alerts'
  params: {
    name: name
    location: location
    insightsId: logs.outputs.insightsId
    emails: alertEmails
  }
}

module app 'modules/app.bicep' = {
  name: '${uniqueName}-app'
  params: {
    name: uniqueName
    location: location
    identityName: identity.name
    insightsName: logs.outputs.insightsName
    packageUrl: storage.outputs.packageUrl
    storageName: storageAt.name
    queueName: queueName
    cosmosEndpoint: cosmos.outputs.endpoint
    databaseName: databaseName
    searchEndpoint: search.outputs.endpoint
    chunksIndex: chunksIndex
    documentsIndex: documentsIndex
    repairMode: repairMode
    reconcileSchedule: reconcileSchedule
    sweepSchedule: sweepSchedule
    environmentName: environmentName
    corsOrigins: corsOrigins
    adminApiKey: adminApiKey
    extraSettings: extraSettings
    maximumInstanceCount: maximumInstanceCount
  }
}

output appName string = uniqueName
output apiUrl string = 'https://${app.outputs.hostName}/api'

@description('The environment in which the command line reaches the same back ends as the app.')
output cliSettings object = {
  COSMOS_ENDPOINT: cosmos.outputs.endpoint
  COSMOS_NOSQL_DATABASE: databaseName
  SEARCH_ENDPOINT: search.outputs.endpoint
  SEARCH_INDEX: chunksIndex
  SEARCH_INDEX_DOCUMENTS: documentsIndex
  AzureWebJobsStorage__accountName: storageAt.name
  CHUNK_RESTAMP_QUEUE: queueName
  RESTAMP_REPAIR: repairMode
  ENVIRONMENT: environmentName
}
