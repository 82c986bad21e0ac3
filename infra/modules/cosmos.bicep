import { principal } from 'roles.bicep'

param accountName string
param databaseName string
param isAttached bool
param service principal
param operators principal[]

// Deploying a container replaces its whole indexing policy, so in someone else's database we
// deploy only the one that is ours.
var definitions = filter(loadJsonContent('../containers.json'), container => !isAttached || container.id == 'restamp')

resource account 'Microsoft.DocumentDB/databaseAccounts@2024-05-15' existing = {
  name: accountName

  resource database 'sqlDatabases' existing = {
    name: databaseName
  }

  resource dataContributor 'sqlRoleDefinitions' existing = {
    name: '00000000-0000-0000-0000-000000000002'
  }
}

resource containers 'Microsoft.DocumentDB/databaseAccounts/sqlDatabases/containers@2024-05-15' = [
  for definition in definitions: {
    parent: account::database
    name: definition.id
    properties: { resource: definition }
  }
]

// An account takes one change of its roles at a time.
@batchSize(1)
resource access 'Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments@2024-05-15' = [
  for user in concat([service], operators): {
    parent: account
    name: guid(account::database.id, user.id)
    dependsOn: [containers]
    properties: {
      roleDefinitionId: account::dataContributor.id
      principalId: user.id
      scope: '${account.id}/dbs/${databaseName}'
    }
  }
]

output endpoint string = account.properties.documentEndpoint
