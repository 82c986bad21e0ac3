import { assignment, principal, roles } from 'roles.bicep'

param serviceName string
param service principal
param operators principal[]

resource search 'Microsoft.Search/searchServices@2023-11-01' existing = {
  name: serviceName
}

resource entryAccess 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for user in concat([service], operators): {
    scope: search
    name: guid(search.id, user.id, roles.searchIndexDataContributor)
    properties: assignment(roles.searchIndexDataContributor, user)
  }
]

// Only `restamp schema --apply` and `restamp doctor` touch definitions. The service never does.
resource definitionAccess 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for operator in operators: {
    scope: search
    name: guid(search.id, operator.id, roles.searchServiceContributor)
    properties: assignment(roles.searchServiceContributor, operator)
  }
]

output endpoint string = 'https://${search.name}.search.windows.net'
