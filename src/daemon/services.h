/* Each names a folder src/NAME/service that defines NAME_service. In this order they hear of each
 * event, and add to the status. A SUBNET_SERVICE is left out with fabric: roce. */
SERVICE(qos)
SUBNET_SERVICE(topology)
SUBNET_SERVICE(links)
SERVICE(doctor)
SERVICE(history)
SUBNET_SERVICE(paths)
