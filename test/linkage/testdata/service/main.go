// Command service is a minimal gin service with Sluice, for measuring what the library links.
package main

import (
	"context"
	"log"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice"
)

func main() {
	shops, err := sluice.New(context.Background(), sluice.Config{Route: "/shops/:id"})
	if err != nil {
		log.Fatal(err)
	}
	r := gin.New()
	r.Use(shops.Handlers()...)
	r.GET("/shops/:id", func(c *gin.Context) { c.JSON(http.StatusOK, gin.H{"id": c.Param("id")}) })
	log.Fatal(r.Run("127.0.0.1:8080"))
}
