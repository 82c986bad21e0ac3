@export()
type principal = {
  id: string
  type: string?
}

@export()
var roles = {
  monitoringMetricsPublisher: '3913510d-42f4-4e42-8a64-420c390055eb'
  searchIndexDataContributor: '8ebe5a00-799e-43f5-93ac-243d3dce84a7'
  searchServiceContributor: '7ca78c08-252a-4471-8644-bb5ff32d4ba0'
  storageBlobDataOwner: 'b7e6dc6d-f1e8-4753-8033-0f276bb0955b'
  storageQueueDataContributor: '974c5e8b-45b9-4653-ba55-5f855dd0fb88'
}

@export()
func assignment(role string, to principal) object => {
  roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role)
  principalId: to.id
  principalType: to.?type
}
