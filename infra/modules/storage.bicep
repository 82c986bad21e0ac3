import { assignment, principal, roles } from 'roles.bicep'

param accountName string
param queueName string
param packageContainerName string
param service principal
param operators principal[]

var queueUsers = concat([service], operators)

// Deploying the blob or queue service would reset its settings, such as soft delete.
resource account 'Microsoft.Storage/storageAccounts@2023-05-01' existing = {
  name: accountName

  resource blobs 'blobServices' existing = {
    name: 'default'
  }

  resource queues 'queueServices' existing = {
    name: 'default'
  }
}

resource packages 'Microsoft.Storage/storageAccounts/blobServices/containers@2023-05-01' = {
  parent: account::blobs
  name: packageContainerName
}

resource queue 'Microsoft.Storage/storageAccounts/queueServices/queues@2023-05-01' = {
  parent: account::queues
  name: queueName
}

resource poison 'Microsoft.Storage/storageAccounts/queueServices/queues@2023-05-01' = {
  parent: account::queues
  name: '${queueName}-poison'
}

// On the whole account, because the host makes containers of its own for timer locks and keys.
resource blobAccess 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: account
  name: guid(account.id, service.id, roles.storageBlobDataOwner)
  properties: assignment(roles.storageBlobDataOwner, service)
}

resource queueAccess 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for user in queueUsers: {
    scope: queue
    name: guid(queue.id, user.id, roles.storageQueueDataContributor)
    properties: assignment(roles.storageQueueDataContributor, user)
  }
]

resource poisonAccess 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for user in queueUsers: {
    scope: poison
    name: guid(poison.id, user.id, roles.storageQueueDataContributor)
    properties: assignment(roles.storageQueueDataContributor, user)
  }
]

output packageUrl string = '${account.properties.primaryEndpoints.blob}${packages.name}'
