// The only module that defines an account, so attaching cannot change one's settings.

param location string
param create { cosmos: bool, storage: bool, search: bool }
param cosmosName string
param storageName string
param searchName string
param databaseName string
param searchSku string

resource cosmos 'Microsoft.DocumentDB/databaseAccounts@2024-05-15' = if (create.cosmos) {
  name: cosmosName
  location: location
  kind: 'GlobalDocumentDB'
  properties: {
    databaseAccountOfferType: 'Standard'
    capabilities: [{ name: 'EnableServerless' }]
    locations: [{ locationName: location, failoverPriority: 0 }]
    consistencyPolicy: { defaultConsistencyLevel: 'Session' }
    disableLocalAuth: true
    minimalTlsVersion: 'Tls12'
  }
}

resource database 'Microsoft.DocumentDB/databaseAccounts/sqlDatabases@2024-05-15' = if (create.cosmos) {
  parent: cosmos
  name: databaseName
  properties: { resource: { id: databaseName } }
}

resource storage 'Microsoft.Storage/storageAccounts@2023-05-01' = if (create.storage) {
  name: storageName
  location: location
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: {
    allowSharedKeyAccess: false
    allowBlobPublicAccess: false
    defaultToOAuthAuthentication: true
    supportsHttpsTrafficOnly: true
    minimumTlsVersion: 'TLS1_2'
  }
}

resource search 'Microsoft.Search/searchServices@2023-11-01' = if (create.search) {
  name: searchName
  location: location
  sku: { name: searchSku }
  properties: { disableLocalAuth: true }
}
