using 'main.bicep'

param repairMode = 'live'
param adminApiKey = readEnvironmentVariable('ADMIN_API_KEY')
param operatorPrincipalId = readEnvironmentVariable('OPERATOR_PRINCIPAL_ID', '')

// param alertEmails = ['on-call@example.org']

// To attach, name any of these, and start with repairMode = 'report'.
// param existingCosmosId = '/subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.DocumentDB/databaseAccounts/NAME'
// param existingStorageId = '/subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Storage/storageAccounts/NAME'
// param existingSearchId = '/subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Search/searchServices/NAME'
